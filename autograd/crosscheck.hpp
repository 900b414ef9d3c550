#pragma once

#include <spool/autograd/parameters/declarations.hpp>
#include <spool/autograd/parameters/nested.hpp>
#include <spool/tensor/allclose.hpp>

/// Checking the real arithmetic against the reference.
namespace spool {

/// For `crosscheck`.
struct CrosscheckOptions {
  /// An op may be off by this many times what one rounding of its inputs would change.
  double roundings = 300;
};

/// Converts to `bool` and prints a report. After a failure, the fields say what the report says.
struct CrosscheckResult : Verdict {
  /// What can depart.
  enum class Part : std::uint8_t {
    /// The check passed.
    none,
    /// An op's result.
    value,
    /// A gradient that an op gave.
    gradient,
  };

  /// What departs from the reference.
  Part part = Part::none;
  /// The first op that departs; empty if there is none to name.
  std::string op;
  /// For your own op, its `record` call. For one of spool's, the line that called it, if that was
  /// compiled with `-g`, or else where its nearest Parameter was made.
  Location location;
  /// For a gradient, which of the op's inputs, from 0; or -1.
  int input = -1;
};

namespace detail {

CrosscheckResult check_against_reference(
    const CrosscheckOptions& options,
    const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& f,
    const std::vector<Tensor>& inputs, const std::optional<Declared>& declared);

}  // namespace detail

/// Runs `f(inputs...)` and its backward pass as they are, in their dtype and on their device, and
/// again in f64 on `Device::reference()`. Names the first op whose value or gradient departs by
/// more than rounding explains. It takes what `gradcheck` takes, and leaves `f` as it was.
template <class F, class... Inputs>
[[nodiscard]] CrosscheckResult crosscheck(const CrosscheckOptions& options, F&& f,
                                          const Inputs&... inputs) {
  const std::tuple<std::decay_t<const Inputs&>...> arguments(inputs...);
  return detail::check_against_reference(
      options, detail::on_tensors(f, arguments),
      detail::tensors_in<detail::TensorRole::arguments>(arguments),
      detail::declared_by(f, inputs...));
}

template <class F, class... Inputs>
  requires(!std::same_as<std::decay_t<F>, CrosscheckOptions>)
[[nodiscard]] CrosscheckResult crosscheck(F&& f, const Inputs&... inputs) {
  return crosscheck(CrosscheckOptions{}, f, inputs...);
}

/// These two pick out spool's `tanh`, say, from the C library's.
[[nodiscard]] CrosscheckResult crosscheck(const CrosscheckOptions& options,
                                          Tensor (*f)(const Tensor&), const Tensor& x);
[[nodiscard]] inline CrosscheckResult crosscheck(Tensor (*f)(const Tensor&), const Tensor& x) {
  return crosscheck({}, f, x);
}

}  // namespace spool

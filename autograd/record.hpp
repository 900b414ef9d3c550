#pragma once

#include <array>

#include <spool/autograd/needs.hpp>
#include <spool/autograd/tape/closure.hpp>
#include <spool/autograd/tracking.hpp>

/// Writing an op.
namespace spool {

/// Pairs an input with its backward function, which takes `(dy)` or `(dy, y)` and returns the
/// input's gradient. `y` is the op's result: take it as an argument, never capture it. The
/// gradient may keep axes over which the input was broadcast.
template <class F>
detail::Wrt<F> wrt(const Tensor& input, F&& backward) {
  return {input, std::forward<F>(backward)};
}

/// Defines an op: returns `value`, tracked if any of the inputs is, and on their device.
///
///     record("cube", value, wrt(x, [x](const Tensor& dy) { return dy * 3 * x * x; }))
template <class... F>
Tensor record(const OpName& op, Tensor value, detail::Wrt<F>&&... inputs) {
  const std::array<const Tensor*, sizeof...(F)> tensors{&inputs.input...};
  [[maybe_unused]] detail::Recording recording(op, value, detail::InputsOf<sizeof...(F)>(tensors),
                                               (0 + ... + detail::closure_bytes<std::decay_t<F>>),
                                               (detail::takes_result<std::decay_t<F>> || ...));
  (recording.add(inputs.input, std::forward<F>(inputs.backward)), ...);
  return value;
}

namespace detail {

Tensors record_joint(const OpName& op, Tensors values, TensorList inputs, JointBackward backward,
                     bool keeps_results);

/// Calls a backward function with as many of the arguments as it takes.
template <class F, class Results>
Tensors call_joint(const F& backward, const Results& dy, const Results& y, const Needs& needs) {
  if constexpr (std::invocable<const F&, const Results&>) {
    return backward(dy);
  } else if constexpr (std::invocable<const F&, const Results&, const Results&>) {
    return backward(dy, y);
  } else {
    return backward(dy, y, needs);
  }
}

}  // namespace detail

/// The joint form, for several outputs, a list of inputs, or work that the gradients share.
/// `backward` takes `(dys)`, `(dys, ys)` or `(dys, ys, needs)`, and returns a `std::vector` with
/// one gradient for each input.
template <class F>
std::vector<Tensor> record(const OpName& op, std::vector<Tensor> values, TensorList inputs,
                           F backward) {
  const auto call = [backward = std::move(backward)](const auto& dys, const auto& ys,
                                                     const Needs& needs) {
    return detail::call_joint(backward, dys, ys, needs);
  };
  return detail::record_joint(op, std::move(values), inputs, call,
                              !std::invocable<const F&, const detail::Tensors&>);
}

/// The joint form with one output: `backward` takes `(dy)`, `(dy, y)` or `(dy, y, needs)`.
template <std::convertible_to<Tensor> Value, class F>
Tensor record(const OpName& op, const Value& value, TensorList inputs, F backward) {
  const auto call = [backward = std::move(backward)](const auto& dys, const auto& ys,
                                                     const Needs& needs) {
    return detail::call_joint(backward, dys[0], ys[0], needs);
  };
  return detail::record_joint(op, {value}, inputs, call,
                              !std::invocable<const F&, const Tensor&>)[0];
}

/// `x` again, such that `f` sees the gradient that flows back through it. If `f` returns a tensor,
/// that replaces the gradient: `hook(x, [](const Tensor& dy) { return -dy; })` reverses it.
template <std::invocable<const Tensor&> F>
[[nodiscard]] Tensor hook(const Tensor& x, F f, Location location = Location::here()) {
  return record({"hook", location}, x, wrt(x, [f = std::move(f)](const Tensor& dy) -> Tensor {
                  if constexpr (std::is_void_v<std::invoke_result_t<const F&, const Tensor&>>) {
                    f(dy);
                    return dy;
                  } else {
                    return f(dy);
                  }
                }));
}

}  // namespace spool

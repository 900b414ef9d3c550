#pragma once

#include <spool/autograd/parameters/nested.hpp>
#include <spool/tensor/detail/function_ref.hpp>

/// One example's code, on a batch.
namespace spool {

/// In place of an axis: every example gets the whole argument.
inline constexpr std::nullopt_t unbatched = std::nullopt;

/// For `vmap` and `per_example_gradients`.
struct VmapOptions {
  /// The axis of examples in each argument, or `unbatched`; by default, 0 in all.
  std::vector<std::optional<Size>> in_axes = {};
  /// Where the examples go in each result.
  Size out_axis = 0;
  /// The most examples to run at once, which bounds the memory; 0 for all of them.
  Size chunk_size = 0;
  /// Whether random ops give every example the same numbers.
  bool share_randomness = false;
};

namespace detail {

using TensorsFunction = FunctionRef<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// Takes the tensors in each argument. `f` gets them all in one list.
std::vector<Tensor> run_mapped(TensorsFunction f, const std::vector<std::vector<Tensor>>& arguments,
                               const VmapOptions& options);
std::vector<Tensor> run_looped(TensorsFunction f, const std::vector<Tensor>& inputs);

/// A Parameter or a Buffer is given by its value.
template <class T>
using ArgumentOf =
    std::conditional_t<std::derived_from<T, CellHandle>, Tensor, std::decay_t<const T&>>;

template <class... Arguments>
std::vector<std::vector<Tensor>> tensors_of_each(const std::tuple<Arguments...>& arguments) {
  const auto of_all = [](const auto&... each) {
    return std::vector<std::vector<Tensor>>{tensors_in<TensorRole::arguments>(each)...};
  };
  return std::apply(of_all, arguments);
}

/// `f`'s result, with the tensors that `run` makes in place of its own. `run` is given `f`, from
/// the tensors in `arguments` to those in its result, and calls it at least once.
template <class F, class Arguments>
auto through_tensors(const F& f, const Arguments& arguments, const auto& run) {
  std::optional<std::decay_t<decltype(call_with(f, Arguments(arguments)))>> result;
  const std::vector<Tensor> tensors = run([&](const std::vector<Tensor>& given) {
    return tensors_in(result.emplace(call_with(f, with_tensors(arguments, given))));
  });
  for (std::size_t k = 0; Tensor * place : places_in<TensorRole::results>(result.value()))
    *place = tensors[k++];
  return std::move(result).value();
}

}  // namespace detail

/// Turns a function or a module of one example into one of many: `vmap(f)(xs)` is the stack of
/// `f(x)` for each `x` in `xs`, but `f` runs once. Arguments and results may be tuples, ranges or
/// small structs of tensors. `f` is copied.
template <class F>
[[nodiscard]] auto vmap(F f, VmapOptions options = {}) {
  return
      [f = std::move(f), options = std::move(options)]<class... Inputs>(const Inputs&... inputs) {
        const std::tuple<detail::ArgumentOf<Inputs>...> arguments(inputs...);
        return detail::through_tensors(f, arguments, [&](detail::TensorsFunction call) {
          return detail::run_mapped(call, detail::tensors_of_each(arguments), options);
        });
      };
}

/// `f`, such that under `vmap` it runs once for each example, and so may read elements. Whatever
/// differs between the examples must be among its arguments.
template <class F>
[[nodiscard]] auto looped(F f) {
  return [f = std::move(f)]<class... Inputs>(const Inputs&... inputs) {
    const std::tuple<detail::ArgumentOf<Inputs>...> arguments(inputs...);
    return detail::through_tensors(f, arguments, [&](detail::TensorsFunction call) {
      return detail::run_looped(call, detail::tensors_in<detail::TensorRole::arguments>(arguments));
    });
  };
}

/// This picks out spool's `tanh`, say, from the C library's.
[[nodiscard]] inline auto vmap(Tensor (*f)(const Tensor&), VmapOptions options = {}) {
  return vmap([f](const Tensor& x) { return f(x); }, std::move(options));
}

}  // namespace spool

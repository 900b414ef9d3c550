#pragma once

#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/kernels/pointwise/map.hpp>
#include <spool/tensor/kernels/simd/gamma_functions.hpp>
#include <spool/tensor/primitives/routing.hpp>

/// The pointwise primitive. A formula is a generic lambda: on the CPU it is compiled into a loop,
/// and for any other device, or to be put off, it is called once, on Terms. A file that includes
/// this is compiled for each instruction set.
namespace spool::detail::primitives {

/// A new tensor of `formula` over inputs of one float dtype, which are broadcast together.
template <std::same_as<Tensor>... Rest>
Tensor map(const auto& formula, const Tensor& first, const Rest&... rest) {
  if (kernels::is_one_row(array_of(first), array_of(rest)...) && fusion::is_small(first.numel()))
      [[likely]]
    return kernels::map_small(formula, array_of(first), array_of(rest)...);
  return [&]() __attribute__((noinline)) {
    const auto on_cpu = [&](const auto&... all) { return kernels::map_blocks(formula, all...); };
    return map_by(formula, first.dtype(), on_cpu, first, rest...);
  }();
}

/// Writes the results of a formula over spare tensors, which may be among its inputs. None is
/// batched or pending. For dense ones it takes no memory.
template <std::size_t Count, std::same_as<Tensor>... Inputs>
void map_into(const auto& formula, const std::array<Tensor*, Count>& targets,
              const Inputs&... inputs) {
  if (!are_on_cpu(*targets[0], inputs...)) {
    const std::array<Term, Count> terms{on_terms<sizeof...(inputs)>(formula)};
    return map_terms_into(targets, terms, {inputs...});
  }
  std::apply(
      [&](const auto*... outputs) {
        kernels::map_into<Count>(formula, std::array{outputs..., &inputs...});
      },
      targets);
}

/// `map_over`, for operands that may be anywhere, batched, pending or large.
template <std::same_as<Tensor>... Rest>
[[gnu::noinline]] void map_over_anywhere(const auto& formula, Tensor& first, const Rest&... rest) {
  std::array all{std::move(first), rest...};
  const auto in_place = [&](Tensor& target, const auto&... others) {
    // Under `vmap`, its examples may be shared, or the others may have examples that it lacks.
    [[maybe_unused]] const auto fits = [&](const Tensor& other) {
      return other.device() == target.device() && !fusion::is_pending(other) &&
             broadcasts_to(other.shape(), target.shape());
    };
    if (!layout::is_spare(target) || !(fits(others) && ...) || fusion::defers(all, target.dtype()))
      return map(formula, target, others...);
    map_into(formula, std::array{&target}, target, others...);
    return target;
  };
  first = over_examples(all, [&] { return std::apply(in_place, all); });
}

/// Gives `first` the value of `formula`. It must be spare, and the others broadcast to its shape.
template <std::same_as<Tensor>... Rest>
void map_over(const auto& formula, Tensor& first, const Rest&... rest) {
  if (are_on_cpu(first, rest...) && fusion::is_small(first.numel())) [[likely]]
    return kernels::map_over(formula, first, rest...);
  map_over_anywhere(formula, first, rest...);
}

/// For other dtypes. `In` are the inputs' element types, on which `formula` also works.
template <class Out, class... In>
Tensor map_elements(const auto& formula, const std::same_as<Tensor> auto&... inputs) {
  const auto on_cpu = [&](const auto&... all) {
    return kernels::map_elements<Out, In...>(formula, all...);
  };
  return map_by(formula, dtype_of<Out>, on_cpu, inputs...);
}

using kernels::with_computed;
using kernels::with_number;

}  // namespace spool::detail::primitives

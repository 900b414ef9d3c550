#pragma once

#include <spool/tensor/kernels/copy.hpp>
#include <spool/tensor/kernels/map.hpp>
#include <spool/tensor/primitives/routing.hpp>

/// The pointwise primitive. A formula is a generic lambda: on the CPU it is compiled into a loop,
/// and for any other device it is called once, on Terms. A file that includes this is compiled for
/// each instruction set.
namespace spool::detail::primitives {

/// A new tensor of `formula` over inputs of one float dtype, which are broadcast together.
template <std::same_as<Tensor>... Rest>
Tensor map(const auto& formula, const Tensor& first, const Rest&... rest) {
  if (kernels::is_one_row(array_of(first), array_of(rest)...)) [[likely]]
    return kernels::map_small(formula, array_of(first), array_of(rest)...);
  return [&]() __attribute__((noinline)) {
    const auto on_cpu = [&](const auto&... all) { return kernels::map_blocks(formula, all...); };
    return are_on_cpu(first, rest...) ? on_cpu(first, rest...)
                                      : map_off_cpu(formula, first.dtype(), on_cpu, first, rest...);
  }();
}

/// Gives `first` the value of `formula`. It must be spare, and the others broadcast to its shape.
template <std::same_as<Tensor>... Rest>
void map_over(const auto& formula, Tensor& first, const Rest&... rest) {
  if (are_on_cpu(first, rest...)) [[likely]]
    return kernels::map_over(formula, first, rest...);
  // Under `vmap`, the others may have examples that it lacks.
  const auto on_cpu = [&](const Tensor& target, const auto&... others) {
    if (!kernels::is_spare(target) || !(broadcasts_to(others.shape(), target.shape()) && ...))
      return kernels::map_blocks(formula, target, others...);
    kernels::map_over(formula, target, others...);
    return target;
  };
  const DType dtype = first.dtype();
  first = map_off_cpu(formula, dtype, on_cpu, std::move(first), rest...);
}

/// For other dtypes. `In` are the inputs' element types, on which `formula` also works.
template <class Out, class... In>
Tensor map_elements(const auto& formula, const std::same_as<Tensor> auto&... inputs) {
  const auto on_cpu = [&](const auto&... all) {
    return kernels::map_elements<Out, In...>(formula, all...);
  };
  return are_on_cpu(inputs...) ? on_cpu(inputs...)
                               : map_off_cpu(formula, dtype_of<Out>, on_cpu, inputs...);
}

/// Whether an op on `x` costs little more than its arithmetic, since nothing waits for memory.
inline bool is_small(const Tensor& x) { return kernels::is_one_row(array_of(x)); }

/// Both results of a formula, for a small tensor.
std::pair<Tensor, Tensor> map_both(const auto& formula, const Tensor& x) {
  std::pair both(uninitialized_like(array_of(x)), uninitialized_like(array_of(x)));
  kernels::map_into<2>(formula, std::array<const Tensor*, 3>{&both.first, &both.second, &x});
  return both;
}

/// Writes the results of a formula over writable tensors on the CPU, which may be among its inputs.
/// For contiguous ones it takes no memory, and so cannot fail.
template <std::size_t Count>
void overwrite_on_cpu(const auto& formula, const std::array<Tensor*, Count>& targets,
                      const std::same_as<Tensor> auto&... inputs) {
  std::apply(
      [&](const auto*... outputs) {
        kernels::map_into<Count>(formula, std::array{outputs..., &inputs...});
      },
      targets);
}

using kernels::with_computed;
using kernels::with_number;

}  // namespace spool::detail::primitives

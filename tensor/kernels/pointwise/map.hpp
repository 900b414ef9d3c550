#pragma once

#include <array>
#include <utility>

#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/kernels/pointwise/blocks.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/kernels/simd/lane_functions.hpp>

namespace spool::kernels {

/// Applies `formula` along one row, a vector at a time. It returns one `Lanes` for each output.
/// An output may be one of the inputs.
template <class T, std::size_t Outputs, class Formula, class... In>
[[gnu::always_inline, gnu::flatten]] inline void map_row(const Formula& formula, Size count,
                                                         const std::array<T*, Outputs>& outputs,
                                                         const In*... inputs) {
  using V = Lanes<T>;
  using Results = std::array<V, Outputs>;
  // The last vector overlaps the one before it, so it is computed before anything is written.
  const Results last{formula(V::load_last(inputs, count)...)};
  for (Size i = 0; i + V::width < count; i += V::width) {
    const Results results{formula(V::load(inputs + i)...)};
    for (std::size_t k = 0; k < Outputs; ++k) results[k].store(outputs[k] + i);
  }
  for (std::size_t k = 0; k < Outputs; ++k) last[k].store_last(outputs[k], count);
}

/// The one compiled copy of a formula's loop.
template <class T, std::size_t Outputs, class Formula, class... In>
[[gnu::flatten, gnu::noinline]] void run_row(const Formula formula, Size count,
                                             const std::array<T*, Outputs> outputs,
                                             const In*... inputs) {
  map_row(formula, count, outputs, inputs...);
}

/// The pointwise loop. `operands` are the outputs and then the inputs, all of one float dtype.
template <std::size_t Outputs, std::size_t Count, class Formula>
[[gnu::noinline]] void map_into(const Formula& formula,
                                const std::array<const Tensor*, Count>& operands) {
  const auto rows = [&]<class T, std::size_t... Out, std::size_t... In>(
                        T, const Block& block, std::index_sequence<Out...>,
                        std::index_sequence<In...>) {
    for (Size row = 0; row < block.rows; ++row) {
      run_row(formula, block.columns, std::array{block.row<T>(Out, row)...},
              block.row<const T>(Outputs + In, row)...);
    }
  };
  for_each_block(operands, Outputs, [&, dtype = operands[0]->dtype()](const Block& block) {
    with_float(dtype, [&](auto zero) {
      rows(zero, block, std::make_index_sequence<Outputs>{},
           std::make_index_sequence<Count - Outputs>{});
    });
  });
}

/// Whether arrays have one shape and can be read as one row, on this thread. Most small ops can.
[[gnu::always_inline]] inline bool is_one_row(const detail::Array& first,
                                              const std::same_as<detail::Array> auto&... rest) {
  return first.contiguous && first.numel > 0 && first.numel < 2 * parallel_grain &&
         ((rest.contiguous && rest.shape == first.shape) && ...);
}

[[gnu::always_inline]] inline void map_one_row(const auto& formula, const detail::Array& output,
                                               const std::same_as<detail::Array> auto&... inputs) {
  with_float(output.dtype, [&]<class T>(T) {
    run_row(formula, output.numel, std::array{reinterpret_cast<T*>(output.data)},
            reinterpret_cast<const T*>(inputs.data)...);
  });
}

/// A new tensor of `formula` over arrays that are one row.
[[gnu::always_inline]] inline Tensor map_small(const auto& formula, const detail::Array& first,
                                               const std::same_as<detail::Array> auto&... rest) {
  Tensor result = detail::uninitialized_like(first);
  map_one_row(formula, array_of(result), first, rest...);
  return result;
}

/// The same for any inputs of one float dtype, which are broadcast together.
template <std::same_as<Tensor>... Rest>
Tensor map_blocks(const auto& formula, const Tensor& first, const Rest&... rest) {
  Tensor result = result_for(std::array{&first, &rest...}, first.dtype());
  map_into<1>(formula, std::array<const Tensor*, 2 + sizeof...(rest)>{&result, &first, &rest...});
  return result;
}

/// Writes `formula` over the first of its inputs, to whose shape the others broadcast.
template <class Formula, std::same_as<Tensor>... Rest>
void map_over(const Formula& formula, const Tensor& first, const Rest&... rest) {
  const detail::Array& target = array_of(first);
  if (is_one_row(target, array_of(rest)...))
    return map_one_row(formula, target, target, array_of(rest)...);
  map_into<1>(formula, std::array{&first, &first, &rest...});
}

}  // namespace spool::kernels

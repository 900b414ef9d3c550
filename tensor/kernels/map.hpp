#pragma once

#include <array>
#include <utility>

#include <spool/tensor/kernels/blocks.hpp>
#include <spool/tensor/kernels/lane_functions.hpp>
#include <spool/tensor/kernels/parallel.hpp>

namespace spool::kernels {

/// Applies `formula` along one row, a vector at a time. It returns one `Lanes` for each output.
/// An output may be one of the inputs.
template <class T, std::size_t Outputs, class Formula, class... In>
[[gnu::always_inline]] inline void map_row(const Formula& formula, Size count,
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

template <class T, class Formula, std::size_t... Out, std::size_t... In>
[[gnu::flatten, gnu::noinline]] void map_block(const Formula formula, const Block& block,
                                               std::index_sequence<Out...> /*outputs*/,
                                               std::index_sequence<In...> /*inputs*/) {
  for (Size row = 0; row < block.rows; ++row) {
    map_row(formula, block.columns, std::array{block.row<T>(Out, row)...},
            block.row<T>(sizeof...(Out) + In, row)...);
  }
}

/// The pointwise loop. `operands` are the outputs and then the inputs, all of one float dtype.
template <std::size_t Outputs, std::size_t Count, class Formula>
[[gnu::always_inline]] inline void map_into(const Formula& formula,
                                            const std::array<const Tensor*, Count>& operands) {
  const detail::Array& first = array_of(*operands[0]);
  const auto body = [&](const Block& block) {
    with_float(first.dtype, [&]<class T>(T) {
      map_block<T>(formula, block, std::make_index_sequence<Outputs>{},
                   std::make_index_sequence<Count - Outputs>{});
    });
  };
  Block whole;
  whole.rows = 1;
  whole.columns = first.numel;
  bool is_one_block = first.numel > 0 && first.numel < 2 * parallel_grain;
  for (std::size_t k = 0; k < Count; ++k) {
    const detail::Array& array = array_of(*operands[k]);
    is_one_block &= array.contiguous && array.numel == first.numel;
    whole.starts[k] = array.data;
    whole.row_bytes[k] = 0;
  }
  if (is_one_block) {
    body(whole);
  } else {
    for_each_block(operands, Outputs, body);
  }
}

/// A new tensor of `formula` over inputs of one float dtype, which are broadcast together.
template <class Formula>
Tensor map(const Formula& formula, const Tensor& first, const std::same_as<Tensor> auto&... rest) {
  Tensor result = ((rest.shape() == first.shape()) && ...)
                      ? detail::TensorAccess::make(detail::make_array_like(array_of(first)))
                      : result_for(std::array{&first, &rest...}, first.dtype());
  map_into<1>(formula, std::array<const Tensor*, 2 + sizeof...(rest)>{&result, &first, &rest...});
  return result;
}

}  // namespace spool::kernels

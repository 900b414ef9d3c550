#pragma once

#include <array>
#include <span>

#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/kernels/elements.hpp>

namespace spool::kernels {

inline constexpr std::size_t max_operands = 9;

/// A part of a pointwise op in which each operand's rows are contiguous.
struct Block {
  Size rows;
  Size columns;
  std::array<std::byte*, max_operands> starts;
  std::array<Size, max_operands> row_bytes;

  template <class T>
  T* row(std::size_t operand, Size index) const {
    return reinterpret_cast<T*>(starts[operand] + index * row_bytes[operand]);
  }
};

using Operands = std::span<const Tensor* const>;

/// Covers the operands, of which the first `outputs` are written and the rest are broadcast to
/// their shape, with blocks. It merges axes, stages strided rows and shares out large jobs, so a
/// formula is compiled into just one simple loop.
void for_each_block(Operands operands, std::size_t outputs,
                    detail::FunctionRef<void(const Block&)> body);

/// An uninitialised tensor with the shape to which `inputs` broadcast, and the layout of the first
/// that fills it.
Tensor result_for(Operands inputs, DType dtype);

/// Applies `formula` to one element at a time. `In` are the inputs' own element types.
template <class Out, class... In>
void map_elements_into(const Tensor& output, const auto& formula,
                       const std::same_as<Tensor> auto&... inputs) {
  const std::array operands{&output, &inputs...};
  for_each_block(operands, 1, [&](const Block& block) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      for (Size row = 0; row < block.rows; ++row) {
        [&, columns = block.columns](Out* out, const In*... in) {
          for (Size i = 0; i < columns; ++i) out[i] = static_cast<Out>(formula(in[i]...));
        }(block.row<Out>(0, row), block.row<In>(I + 1, row)...);
      }
    }(std::index_sequence_for<In...>{});
  });
}

template <class Out, class... In>
Tensor map_elements(const auto& formula, const std::same_as<Tensor> auto&... inputs) {
  Tensor result = result_for(std::array{&inputs...}, detail::dtype_of<Out>);
  map_elements_into<Out, In...>(result, formula, inputs...);
  return result;
}

}  // namespace spool::kernels

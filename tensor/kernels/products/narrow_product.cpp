#include <spool/tensor/kernels/products/deep_product.hpp>
#include <spool/tensor/kernels/products/matmul.hpp>
#include <spool/tensor/kernels/products/narrow_product.hpp>
#include <spool/tensor/kernels/products/row_product.hpp>
#include <spool/tensor/kernels/products/tiles.hpp>
#include <spool/tensor/kernels/simd/narrow_lanes.hpp>

namespace spool::kernels {
namespace {

/// Keeps whichever of the rows and the columns lie together.
template <Narrow Stored>
Matrix<const float> widened(const Matrix<const Stored>& block, float* room) {
  if (block.row_stride == 1 && block.column_stride != 1)
    return widened(block.transposed(), room).transposed();
  for (Size row = 0; row < block.rows; ++row) {
    float* to = room + row * block.columns;
    if (block.column_stride == 1) {
      widen_row(block.at(row, 0), block.columns, to);
    } else {
      for (Size i = 0; i < block.columns; ++i) to[i] = static_cast<float>(*block.at(row, i));
    }
  }
  return {room, block.rows, block.columns, block.columns};
}

}  // namespace

template <Narrow Stored>
void multiply(const Product<float, Stored>& product, Rounding<float> rounding) {
  if (product.a.columns > deepest_product)
    return multiply_by_halves(
        product, [=](const Product<float, Stored>& half) { multiply(half, rounding); });
  if (!rounding && suits_few_rows(product)) return multiply_few_rows(product);
  const Size depth = product.b.rows, width = product.b.columns;
  const Size layer = even_part(depth, block_depth), block = std::min<Size>(width, 256);
  const Scratch<float> room(layer * block + 1);
  for (Size column = 0; column < width; column += block) {
    const auto [a, b, result, start] =
        product.column_range(column, std::min(block, width - column));
    Size first = 0;
    do {
      const Size count = std::min(layer, depth - first);
      const Product<float> part{a.column_range(first, count),
                                widened(b.row_range(first, count), room.data()), result, start};
      multiply(first == 0 ? part : part.accumulating(), rounding);
    } while ((first += layer) < depth);
  }
}

template void multiply(const Product<float, BFloat16>&, Rounding<float>);
template void multiply(const Product<float, Float16>&, Rounding<float>);

}  // namespace spool::kernels

#pragma once

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/kernels/products/starts.hpp>

namespace spool::kernels {

/// No kernel adds more than about a thousand terms in a row in a product up to this deep.
inline constexpr Size deepest_product = Size{1} << 15;

/// Multiplies each half of the depth apart, which keeps the rounding error logarithmic.
template <class T, class Stored>
void multiply_by_halves(const Product<T, Stored>& product, const auto& multiply_half) {
  const auto& [a, b, result, start] = product;
  const Size half = a.columns / 2, rest = a.columns - half;
  const Scratch<T> sums(result.rows * result.columns);
  const Matrix<T> second{sums.data(), result.rows, result.columns, result.columns};
  multiply_half(Product<T, Stored>{a.column_range(0, half), b.row_range(0, half), result, start});
  multiply_half(Product<T, Stored>{a.column_range(half, rest), b.row_range(half, rest), second});
  write_with_start<T>(second, result, result);
}

}  // namespace spool::kernels

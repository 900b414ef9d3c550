#include <algorithm>

#include <spool/tensor/kernels/lanes.hpp>
#include <spool/tensor/kernels/row_product.hpp>

namespace spool::kernels {
namespace {

/// A row times `Vectors` vectors of columns of a matrix whose rows are contiguous.
template <class T, Size Vectors>
[[gnu::flatten]] void combine_rows(const Product<T>& product, Size first, T* out) {
  using V = Lanes<T>;
  std::array<V, Vectors> totals;
  totals.fill(0);
  const Matrix a = product.a, b = product.b;
  for (Size k = 0; k < b.rows; ++k) {
    const V factor = V::all(a.data[k]);
#pragma GCC unroll 8
    for (Size j = 0; j < Vectors; ++j)
      totals[j] = fma(factor, V::load(b.data + k * b.row_stride + first + j * V::width), totals[j]);
  }
  for (Size j = 0; j < Vectors; ++j) totals[j].store(out + first + j * V::width);
}

/// A row times `Count` contiguous columns.
template <class T, Size Count>
[[gnu::flatten]] void dot_columns(const Product<T>& product, Size first, T* out) {
  using V = Lanes<T>;
  const Size depth = product.b.rows, stride = product.b.column_stride;
  const T *x = product.a.data, *columns = product.b.at(0, first);
  const auto is_new = V::new_in_last(depth);
  std::array<V, Count> totals;
#pragma GCC unroll 8
  for (Size j = 0; j < Count; ++j)
    totals[j] =
        where(is_new,
              V::load(x + depth - V::width) * V::load(columns + j * stride + depth - V::width), 0);
  for (Size k = 0; k + V::width < depth; k += V::width) {
    const V factor = V::load(x + k);
#pragma GCC unroll 8
    for (Size j = 0; j < Count; ++j)
      totals[j] = fma(factor, V::load(columns + j * stride + k), totals[j]);
  }
#pragma GCC unroll 8
  for (Size j = 0; j < Count; ++j) out[first + j] = totals[j].sum();
}

}  // namespace

template <class T>
bool suits_row_kernel(const Product<T>& product) {
  const Matrix<const T>&a = product.a, &b = product.b;
  if (a.rows != 1 || a.column_stride != 1 || product.start == product.result.data) return false;
  return b.column_stride == 1 ? b.columns >= 4 * Lanes<T>::width
                              : b.row_stride == 1 && b.rows >= Lanes<T>::width && b.columns >= 8;
}

template <class T>
void multiply_row(const Product<T>& product) {
  const Size n = product.b.columns;
  T* out = product.result.data;
  // The last group of columns may overlap the one before it.
  const auto in_groups = [&](Size size, auto kernel) {
    for (Size first = 0; first < n; first += size) kernel(product, std::min(first, n - size), out);
  };
  if (product.b.column_stride != 1) {
    in_groups(8, dot_columns<T, 8>);
  } else if (n >= 8 * Lanes<T>::width) {
    in_groups(8 * Lanes<T>::width, combine_rows<T, 8>);
  } else {
    in_groups(4 * Lanes<T>::width, combine_rows<T, 4>);
  }
  if (product.start != nullptr) std::transform(out, out + n, product.start, out, std::plus{});
}

template bool suits_row_kernel(const Product<float>&);
template bool suits_row_kernel(const Product<double>&);
template void multiply_row(const Product<float>&);
template void multiply_row(const Product<double>&);

}  // namespace spool::kernels

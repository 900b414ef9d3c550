#pragma once

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/kernels/matrix.hpp>
#include <spool/tensor/kernels/products/rounding.hpp>

namespace spool::kernels {

/// Whether OpenBLAS, on vectors of `blas_bytes`, multiplies `[m, k]` by `[k, n]` faster than tiles.
bool is_for_blas(Size m, Size k, Size n, Size blas_bytes);

/// Picks the fastest kernel for the shapes, and runs it on this thread.
template <class T>
void multiply(const Product<T>& product, Rounding<T> rounding = {});

/// The last two axes of `x`.
template <class T>
Matrix<const T> matrix_of(const Tensor& x) {
  const detail::Array& array = array_of(x);
  const Size rows = array.shape[-2], columns = array.shape[-1];
  if (array.contiguous) return {elements<T>(x), rows, columns, columns};
  return {elements<T>(x), rows, columns, array.view_strides()[-2], array.view_strides()[-1]};
}

/// The same at the `index`th position of `batch`, to which the other axes broadcast.
template <class T>
Matrix<const T> matrix_at(const Tensor& x, const Shape& batch, Size index) {
  Matrix matrix = matrix_of<T>(x);
  const Strides strides = array_of(x).strides();
  for (Size back = 1; back <= x.rank() - 2; index /= batch[-back++]) {
    if (x.size(-2 - back) != 1) matrix.data += index % batch[-back] * strides[-2 - back];
  }
  return matrix;
}

Tensor batched_product(const Tensor& a, const Tensor& b, const Shape& batch);
Tensor weight_product(const Tensor& x, const Tensor& weight, detail::WeightLayout layout,
                      const Tensor& bias);
void add_transposed_product(Tensor& total, const Tensor& left, const Tensor& right);

}  // namespace spool::kernels

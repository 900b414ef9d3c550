#pragma once

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/kernels/matrix.hpp>

namespace spool::kernels {

/// Whether OpenBLAS, on vectors of `blas_bytes`, multiplies `[m, k]` by `[k, n]` faster than tiles.
bool is_for_blas(Size m, Size k, Size n, Size blas_bytes);

/// Picks the fastest kernel for the shapes, and runs it on this thread.
template <class T>
void multiply(const Product<T>& product);

/// `[..., m, k]` times `[..., k, n]`, with the leading axes of both broadcast to `batch`.
Tensor batched_product(const Tensor& a, const Tensor& b, const Shape& batch);

enum class WeightLayout : std::uint8_t { in_by_out, out_by_in };

/// `[..., in]` times a matrix, plus a bias of `[out]` or `[..., out]` if it is defined.
Tensor weight_product(const Tensor& x, const Tensor& weight, WeightLayout layout,
                      const Tensor& bias = {});

/// `leftᵀ * right` for `[..., m]` and `[..., n]`, summed over their leading axes. Written over the
/// contiguous `[m, n]` `result`, or added to it.
void transposed_product(const Tensor& left, const Tensor& right, const Tensor& result, bool add);

}  // namespace spool::kernels

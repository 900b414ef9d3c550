#pragma once

#include <spool/tensor/kernels/elements.hpp>

/// Adaptive pooling and bilinear sampling, of floats.
namespace spool::kernels {

// `x` is `[planes, depth, height, width]`, and `shape` is that of the windows in it.

Tensor adaptive_means(const Tensor& x, const Shape& shape);
/// Its transpose.
Tensor spread_adaptive_means(const Tensor& dy, const Shape& shape_of_x);
/// The row-major position in its plane of each window's first largest element, or first NaN.
Tensor adaptive_winners(const Tensor& x, const Shape& shape);

/// `x` is `[batch, channels, height, width]`, with zeros around it. `rows` and `columns`
/// are `[batch, points]`, in pixels. All are finite. The result is `[batch, channels, points]`.
Tensor sample_bilinear(const Tensor& x, const Tensor& rows, const Tensor& columns);
/// The gradients of those three.
std::array<Tensor, 3> sample_bilinear_backward(const Tensor& dy, const Tensor& x,
                                               const Tensor& rows, const Tensor& columns);

}  // namespace spool::kernels

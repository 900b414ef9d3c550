#pragma once

#include <spool/tensor/kernels/elements.hpp>

namespace spool::kernels {

Tensor reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape);

/// Reduces the middle axis of contiguous elements.
void reduce_dense(Reducer reducer, DType dtype, const std::byte* in, const AroundAxes& axes,
                  std::byte* out);
/// Undoes a broadcast: sums `x` down to `shape`.
Tensor summed_to(const Tensor& x, const Shape& shape);

Tensor running_sums(const Tensor& x, Size axis);

/// The sum of the squares of a float tensor's elements, without overflow in f32.
double sum_of_squares(const Tensor& x);

/// Whether every element has a magnitude from `least` to below `1 / least`.
bool is_finite(const Tensor& x, double least = 0);

/// The row-major position of the first NaN or, if there is none, -1.
Size find_nan(const Tensor& x);

}  // namespace spool::kernels

#pragma once

#include <spool/autograd/tape/closure.hpp>

/// The few differentiable ops that the tape itself needs, to fit gradients and to sum them. They
/// check nothing.
namespace spool::detail {

/// The backward function of an op whose gradient only has to be fitted to its input.
inline constexpr auto pass_on = [](Upstream dy) { return dy.take(); };

/// `x` on an entry of its own, which tells one use of it from any other. It is untracked if `x` is.
Tensor as_argument(const Tensor& x);
/// The same, for an entry that stays on the tape even if `x` only carries tangents.
Tensor on_tape(const Tensor& x);

/// Each of these returns `x` itself if there is nothing to do.
Tensor as_dtype(const Tensor& x, DType dtype);
Tensor on_device(const Tensor& x, Device device);
Tensor broadcast(const Tensor& x, const Shape& shape);

/// Undoes a broadcast.
Tensor sum_to(const Tensor& x, const Shape& shape);

/// Some `rows` of a matrix; and its transpose, which adds such rows to the zeros of `shape`.
Tensor rows_of(const Tensor& x, const Tensor& rows);
Tensor in_rows(const Tensor& values, const Tensor& rows, const Shape& shape);

/// Of floats of one dtype.
Tensor sum_of(const Tensor& a, const Tensor& b);
Tensor product_of(const Tensor& a, const Tensor& b);
Tensor scaled(const Tensor& x, double factor);

}  // namespace spool::detail

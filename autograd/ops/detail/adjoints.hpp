#pragma once

#include <spool/tensor/kernels/views.hpp>

/// Ops that exist as the derivatives of views and of indexing.
namespace spool::detail {

/// Undoes a broadcast.
Tensor sum_to(const Tensor& x, const Shape& shape);

/// A slice, and zeros of `shape` but for `values` in that slice.
Tensor narrowed(const Tensor& x, const kernels::Range& range);
Tensor spread_slice(const Tensor& values, const kernels::Range& range, const Shape& shape);

/// The slices at checked `indices` of any rank, and zeros of `shape` with such slices added.
Tensor taken(const Tensor& x, Size axis, const Tensor& indices);
Tensor spread_taken(const Tensor& values, Size axis, const Tensor& indices, const Shape& shape);

}  // namespace spool::detail

#pragma once

#include <spool/tensor/kernels/elements.hpp>

/// Arithmetic on strides. What never copies also serves a device whose tensors have strides.
namespace spool::kernels {

inline Strides strides_of(const Tensor& x) { return array_of(x).strides(); }

inline Tensor view(const Tensor& x, const Shape& shape, const Strides& strides, Size offset = 0) {
  return detail::TensorAccess::make(detail::make_view(array_of(x), shape, strides, offset));
}

/// Strides that read a non-empty `x` as `shape`, if there are any.
std::optional<Strides> restrided(const Tensor& x, const Shape& shape);
/// A view if the strides allow one, and otherwise a copy.
Tensor reshaped(const Tensor& x, const Shape& shape);
/// `[product of the leading axes, last axis]`.
Tensor as_rows(const Tensor& x);
Tensor expanded(const Tensor& x, const Shape& shape);
Tensor permuted(const Tensor& x, const Axes& order);
Tensor transposed(const Tensor& x, Size first = -2, Size second = -1);
Tensor sliced(const Tensor& x, const Range& range);
Tensor selected(const Tensor& x, Size axis, Size index);
Tensor diagonal_of(const Tensor& x, Size offset, Size first, Size second);

/// The strides with which `x` is read when it is broadcast to `shape`.
Strides broadcast_strides(const Tensor& x, const Shape& shape);

/// The offset of the `flat`th position, in row-major order, of the first `rank` axes.
inline Size offset_of(Size flat, const Shape& shape, const Strides& strides, Size rank) {
  Size offset = 0;
  for (Size axis = rank; flat != 0 && axis-- > 0;) {
    offset += flat % shape[axis] * strides[axis];
    flat /= shape[axis];
  }
  return offset;
}

}  // namespace spool::kernels

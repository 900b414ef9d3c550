#pragma once

#include <optional>

#include <spool/tensor/kernels/elements.hpp>

namespace spool::kernels {

/// The positions `start, start + step, ...` on one axis.
struct Range {
  Size axis;
  Size start;
  Size count;
  Size step = 1;
};

inline Strides strides_of(const Tensor& x) { return array_of(x).strides(); }

inline Tensor view(const Tensor& x, const Shape& shape, const Strides& strides, Size offset = 0) {
  return detail::TensorAccess::make(detail::make_view(array_of(x), shape, strides, offset));
}

/// A view if the strides allow one, and otherwise a copy.
Tensor reshaped(const Tensor& x, const Shape& shape);
/// `[product of the leading axes, last axis]`.
Tensor as_rows(const Tensor& x);
Tensor expanded(const Tensor& x, const Shape& shape);
Tensor permuted(const Tensor& x, const Axes& order);
Tensor transposed(const Tensor& x, Size first = -2, Size second = -1);
Tensor sliced(const Tensor& x, const Range& range);
/// One position on an axis, which is dropped.
Tensor selected(const Tensor& x, Size axis, Size index);
/// Drops two axes, and puts their diagonal last.
Tensor diagonal_of(const Tensor& x, Size offset, Size first, Size second);

/// The axes before the last two.
Shape batch_of(const Tensor& x);
inline Shape with_matrix(Shape batch, Size rows, Size columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

/// The strides with which `x` is read when it is broadcast to `shape`.
Strides broadcast_strides(const Tensor& x, const Shape& shape);
/// NumPy's rule; nothing if the shapes do not fit.
std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

/// The offset of the `flat`th position, in row-major order, of the first `rank` axes.
inline Size offset_of(Size flat, const Shape& shape, const Strides& strides, Size rank) {
  Size offset = 0;
  for (Size axis = rank; flat != 0 && axis-- > 0;) {
    offset += flat % shape[axis] * strides[axis];
    flat /= shape[axis];
  }
  return offset;
}

/// The `flat`th position of `shape` in row-major order, as one index for each axis.
Shape position_of(Size flat, const Shape& shape);

}  // namespace spool::kernels

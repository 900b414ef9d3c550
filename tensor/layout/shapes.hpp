#pragma once

#include <algorithm>
#include <optional>

#include <spool/tensor/detail/vocabulary.hpp>

/// Arithmetic on shapes.
namespace spool::detail {

/// A row-major tensor seen as `[outer, size, inner]` around a run of its axes.
struct AroundAxes {
  Size outer = 1, size = 1, inner = 1;

  AroundAxes(const Shape& shape, Size first, Size last) {
    Size axis = 0;
    for (; axis < std::min(first, shape.size()); ++axis) outer *= shape.begin()[axis];
    for (; axis <= std::min(last, shape.size() - 1); ++axis) size *= shape.begin()[axis];
    for (; axis < shape.size(); ++axis) inner *= shape.begin()[axis];
  }
  AroundAxes(const Shape& shape, Size axis) : AroundAxes(shape, axis, axis) {}
};

/// The axes before the last two.
Shape batch_of(const Tensor& x);
inline Shape with_matrix(Shape batch, Size rows, Size columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

inline Shape prefixed(Size size, Shape shape) {
  shape.insert(0, size);
  return shape;
}

/// With another size for one axis. A scalar stays as it is.
inline Shape resized(Shape shape, Size axis, Size size) {
  if (!shape.empty()) shape[axis] = size;
  return shape;
}

/// With 1 for each of `axes`.
inline Shape collapsed(Shape shape, AxisSet axes) {
  for (Size axis = 0; axis < shape.size(); ++axis) shape[axis] = axes[axis] ? 1 : shape[axis];
  return shape;
}

/// With the axes of `part` in place of one.
Shape spliced(Shape shape, Size axis, const Shape& part);

/// NumPy's rule; nothing if the shapes do not fit.
std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b);
/// That to which some tensors broadcast. They must fit, and there is at least one.
Shape shape_of_all(std::span<const Tensor> inputs);
bool broadcasts_to(const Shape& from, const Shape& to);
/// The axes of `to` along which `from` is repeated.
AxisSet broadcast_axes(const Shape& from, const Shape& to);

/// The `flat`th position of `shape` in row-major order, as one index for each axis.
Shape position_of(Size flat, const Shape& shape);

/// In ascending order.
Axes axes_but(Size rank, AxisSet axes);

/// The permutation that undoes `order`.
Axes inverse_of(const Axes& order);

}  // namespace spool::detail

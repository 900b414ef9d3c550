#include <spool/tensor/layout/shapes.hpp>

namespace spool::detail {

Shape batch_of(const Tensor& x) {
  Shape batch = x.shape();
  batch.erase(-1);
  batch.erase(-1);
  return batch;
}

std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shape(b, a);
  Shape shape = a;
  for (Size back = 1; back <= b.size(); ++back) {
    if (shape[-back] == 1) shape[-back] = b[-back];
    if (b[-back] != 1 && b[-back] != shape[-back]) return std::nullopt;
  }
  return shape;
}

Shape shape_of_all(std::span<const Tensor> inputs) {
  Shape shape = inputs[0].shape();
  for (const Tensor& x : inputs.subspan(1)) {
    if (x.shape() != shape) shape = broadcast_shape(shape, x.shape()).value();
  }
  return shape;
}

bool broadcasts_to(const Shape& from, const Shape& to) { return broadcast_shape(from, to) == to; }

Shape position_of(Size flat, const Shape& shape) {
  Shape position = shape;
  for (Size axis = shape.size(); axis-- > 0;) {
    position[axis] = flat % shape[axis];
    flat /= shape[axis];
  }
  return position;
}

Axes inverse_of(const Axes& order) {
  Axes inverse = order;
  for (Size axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Shape spliced(Shape shape, Size axis, const Shape& part) {
  shape.erase(axis);
  for (const Size size : part) shape.insert(axis++, size);
  return shape;
}

Axes axes_but(Size rank, AxisSet axes) {
  Axes others;
  for (Size axis = 0; axis < rank; ++axis) {
    if (!axes[axis]) others.push_back(axis);
  }
  return others;
}

AxisSet broadcast_axes(const Shape& from, const Shape& to) {
  const Size added = to.size() - from.size();
  AxisSet axes;
  for (Size axis = 0; axis < to.size(); ++axis)
    axes[axis] = to[axis] != (axis < added ? 1 : from[axis - added]);
  return axes;
}

}  // namespace spool::detail

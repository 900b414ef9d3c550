#include <algorithm>

#include <spool/tensor/layout/views.hpp>

namespace spool::detail::layout {

std::optional<Strides> restrided(const Tensor& x, const Shape& shape) {
  const Strides old_strides = strides_of(x);
  Strides strides = shape;
  Size old_axis = x.rank();
  // From the last axis, new axes use up a run of evenly spaced elements, which grows by old axes.
  Size remaining = 1;
  Size stride = 1;
  for (Size axis = shape.size(); axis-- > 0;) {
    while (remaining % shape[axis] != 0) {
      const Size size = x.size(--old_axis);
      if (remaining == 1) stride = old_strides[old_axis];
      if (size != 1 && old_strides[old_axis] != stride * remaining) return std::nullopt;
      remaining *= size;
    }
    strides[axis] = stride;
    stride *= shape[axis];
    remaining /= shape[axis];
  }
  return strides;
}

Tensor expanded(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return value_of(x);
  shape.numel();  // Only this view can have more elements than its source.
  return view(x, shape, broadcast_strides(x, shape));
}

Tensor permuted(const Tensor& x, const Axes& order) {
  const Strides old_strides = strides_of(x);
  Shape shape = order;
  Strides strides = order;
  for (Size axis = 0; axis < order.size(); ++axis) {
    shape[axis] = x.size(order[axis]);
    strides[axis] = old_strides[order[axis]];
  }
  return view(x, shape, strides);
}

Tensor transposed(const Tensor& x, Size first, Size second) {
  if (first == second) return value_of(x);
  Shape shape = x.shape();
  Strides strides = strides_of(x);
  std::swap(shape[first], shape[second]);
  std::swap(strides[first], strides[second]);
  return view(x, shape, strides);
}

Tensor sliced(const Tensor& x, const Range& range) {
  Shape shape = x.shape();
  Strides strides = strides_of(x);
  const Size offset = range.start * strides[range.axis];
  shape[range.axis] = range.count;
  if (range.count > 1) strides[range.axis] *= range.step;
  return view(x, shape, strides, offset);
}

Tensor selected(const Tensor& x, Size axis, Size index) {
  Shape shape = x.shape();
  Strides strides = strides_of(x);
  const Size offset = index * strides[axis];
  shape.erase(axis);
  strides.erase(axis);
  return view(x, shape, strides, offset);
}

Tensor diagonal_of(const Tensor& x, Size offset, Size first, Size second) {
  Shape shape = x.shape();
  Strides strides = strides_of(x);
  offset = std::clamp(offset, -shape[first], shape[second]);
  const Size row = std::max<Size>(-offset, 0);
  const Size column = std::max<Size>(offset, 0);
  const Size length = std::min(shape[first] - row, shape[second] - column);
  const Size start = row * strides[first] + column * strides[second];
  const Size stride = strides[first] + strides[second];
  for (const Size axis : {std::max(first, second), std::min(first, second)}) {
    shape.erase(axis);
    strides.erase(axis);
  }
  shape.push_back(length);
  strides.push_back(stride);
  return view(x, shape, strides, start);
}

Region region_in(const Shape& shape, FunctionRef<Tensor(const Tensor&)> select) {
  // Taking a view reads no element, so this tensor needs none.
  const Tensor part =
      select(view(uninitialized({}, DType::boolean), shape, row_major_strides(shape)));
  return {part.shape(), strides_of(part), array_of(part).start()};
}

Strides broadcast_strides(const Tensor& x, const Shape& shape) {
  const Strides own = strides_of(x);
  Strides strides = shape;
  for (Size back = 1; back <= shape.size(); ++back) {
    strides[-back] = back <= x.rank() && x.size(-back) != 1 ? own[-back] : 0;
  }
  return strides;
}

}  // namespace spool::detail::layout

#include <spool/tensor/layout/memory_order.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::detail::layout {
namespace {

/// Whether the steps along an axis of a view say anything of its layout.
bool moves(const Array& view, Size axis) {
  return view.shape.begin()[axis] > 1 && view.view_strides().begin()[axis] != 0;
}

}  // namespace

bool is_row_major(const Array& array) {
  if (array.contiguous) return true;
  for (Size axis = array.shape.size(), shorter = 0; axis-- > 0;) {
    if (!moves(array, axis)) continue;
    if (array.view_strides().begin()[axis] < shorter) return false;
    shorter = array.view_strides().begin()[axis];
  }
  return true;
}

bool has_repeats(const Array& array) {
  for (Size axis = 0; !array.contiguous && axis < array.shape.size(); ++axis) {
    if (array.shape.begin()[axis] > 1 && !moves(array, axis)) return true;
  }
  return false;
}

Axes memory_order(const Tensor& x) {
  const Array& array = array_of(x);
  Axes order;
  for (Size axis = 0; axis < x.rank(); ++axis) order.push_back(axis);
  // The axes that do not move keep their places.
  for (Size i = 0; !array.contiguous && i < x.rank(); ++i) {
    for (Size j = i + 1; moves(array, i) && j < x.rank(); ++j) {
      if (moves(array, j) && array.view_strides()[order[j]] > array.view_strides()[order[i]])
        std::swap(order[i], order[j]);
    }
  }
  return order;
}

Tensor uninitialized_in_order(const Shape& shape, DType dtype, const Axes& order) {
  Shape stored = shape;
  for (Size axis = 0; axis < shape.size(); ++axis) stored[axis] = shape[order[axis]];
  return permuted(uninitialized(stored, dtype), inverse_of(order));
}

Axes channels_last_order(Size rank) {
  Axes order{0};
  for (Size axis = 2; axis < rank; ++axis) order.push_back(axis);
  order.push_back(1);
  return order;
}

Tensor uninitialized_channels_last(const Shape& shape, DType dtype) {
  return uninitialized_in_order(shape, dtype, channels_last_order(shape.size()));
}

}  // namespace spool::detail::layout

#pragma once

#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/layout/shapes.hpp>

/// Views, which are only arithmetic on strides, for any device whose tensors have those.
namespace spool::detail::layout {

inline Strides strides_of(const Tensor& x) { return array_of(x).strides(); }

inline Tensor view(const Tensor& x, const Shape& shape, const Strides& strides, Size offset = 0) {
  return TensorAccess::make(make_view(array_of(x), shape, strides, offset));
}

/// Strides that read a non-empty `x` as `shape`, if there are any.
std::optional<Strides> restrided(const Tensor& x, const Shape& shape);
Tensor expanded(const Tensor& x, const Shape& shape);
Tensor permuted(const Tensor& x, const Axes& order);
Tensor transposed(const Tensor& x, Size first = -2, Size second = -1);
Tensor sliced(const Tensor& x, const Range& range);
Tensor selected(const Tensor& x, Size axis, Size index);
Tensor diagonal_of(const Tensor& x, Size offset, Size first, Size second);

/// Where the view that `select` takes would lie in any dense tensor of `shape`.
Region region_in(const Shape& shape, FunctionRef<Tensor(const Tensor&)> select);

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

}  // namespace spool::detail::layout

#pragma once

#include <spool/tensor/detail/vocabulary.hpp>

/// Ops that exist as the derivatives of views and of indexing.
namespace spool::detail {

/// A slice, and zeros of `shape` with each of `parts` added in its slice. A part may lack the axis
/// of a single position.
Tensor narrowed(const Tensor& x, const Range& range);
Tensor spread_slices(TensorList parts, std::span<const Range> ranges, const Shape& shape);

/// The backward function of a part of a joined tensor.
struct PartBackward {
  Range range;
  bool lacks_axis;

  Tensor operator()(const Tensor& dy) const;
};

/// The slices at checked `indices` of any rank, and zeros of `shape` with such slices added.
Tensor taken(const Tensor& x, Size axis, const Tensor& indices);
Tensor spread_taken(const Tensor& values, Size axis, const Tensor& indices, const Shape& shape);

}  // namespace spool::detail

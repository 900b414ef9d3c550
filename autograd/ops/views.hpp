#pragma once

#include <optional>

#include <spool/tensor/tensor.hpp>

/// Ops that share their input's elements. A negative axis or index counts from the end.
namespace spool {

/// The same elements in another shape. One size may be -1. It copies only if the strides allow no
/// view.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Merges the axes from `first` to `last`.
Tensor flatten(const Tensor& x, Size first = 0, Size last = -1);
/// Drops those of `axes`, or of all axes, that have size 1.
Tensor squeeze(const Tensor& x, const Axes& axes = {});
/// Adds an axis of size 1, which then has this position.
Tensor unsqueeze(const Tensor& x, Size axis);
/// Repeats axes of size 1, and adds leading ones. A size of -1 keeps the input's.
Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// Axis `k` of the result is axis `order[k]` of `x`.
Tensor permute(const Tensor& x, const Axes& order);
/// Swaps two axes.
Tensor transpose(const Tensor& x, Size first = -2, Size second = -1);

/// One position on an axis, which is dropped.
Tensor select(const Tensor& x, Size axis, Size index);
/// Python's `start:stop:step` on one axis, for a positive step. Bounds past the ends are clipped.
Tensor slice(const Tensor& x, Size axis, std::optional<Size> start, std::optional<Size> stop = {},
             Size step = 1);

/// Drops two axes and puts their diagonal last. A positive offset is above the main diagonal.
Tensor diagonal(const Tensor& x, Size offset = 0, Size first = 0, Size second = 1);
/// The reverse, as a new tensor: zeros, with the last axis of `x` on a diagonal.
Tensor diag_embed(const Tensor& x, Size offset = 0, Size first = -2, Size second = -1);

}  // namespace spool

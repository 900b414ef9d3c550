#pragma once

#include <spool/tensor/layout/shapes.hpp>

/// The order in which a tensor's axes lie in memory. Pointwise ops and reductions follow it, so
/// images stay channels-last from one convolution to the next.
namespace spool::detail::layout {

/// Whether no axis has longer steps than one before it, repeated axes aside.
bool is_row_major(const Array& array);

/// Whether some axis shows the same elements again and again.
bool has_repeats(const Array& array);

/// The axes, from that with the longest steps to that with the shortest.
Axes memory_order(const Tensor& x);

/// A new tensor without gaps, whose axes lie in `order`.
Tensor uninitialized_in_order(const Shape& shape, DType dtype, const Axes& order);

/// The order in which `[batch, channels, ...]` lies in memory as `[batch, ..., channels]`.
Axes channels_last_order(Size rank);
Tensor uninitialized_channels_last(const Shape& shape, DType dtype);

}  // namespace spool::detail::layout

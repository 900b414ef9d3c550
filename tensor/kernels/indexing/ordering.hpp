#pragma once

#include <spool/tensor/kernels/elements.hpp>

namespace spool::kernels {

Tensor sorted_positions(const Tensor& x, Size axis, Order order, detail::Ranks ranks);
/// What `searchsorted` gives, for two tensors of one dtype.
Tensor insertion_points(const Tensor& sorted, const Tensor& values, bool is_after_equals);
Tensor first_position(const Tensor& x, Size axis, Order order);
Tensor running_leaders(const Tensor& x, Size axis);

}  // namespace spool::kernels

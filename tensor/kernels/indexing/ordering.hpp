#pragma once

#include <spool/tensor/kernels/elements.hpp>

namespace spool::kernels {

Tensor sorted_positions(const Tensor& x, Size axis, Order order, detail::Ranks ranks);
Tensor first_position(const Tensor& x, Size axis, Order order);
Tensor running_leaders(const Tensor& x, Size axis);

}  // namespace spool::kernels

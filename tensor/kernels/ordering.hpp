#pragma once

#include <spool/tensor/kernels/elements.hpp>

namespace spool::kernels {

enum class Order : std::uint8_t { ascending, descending };

/// The positions of the first `count` elements along `axis` in a stable sort. NaN is the largest.
Tensor sorted_positions(const Tensor& x, Size axis, Order order, Size count);

/// The position along `axis` of the element that `order` puts first, or of the first NaN.
Tensor first_position(const Tensor& x, Size axis, Order order);

}  // namespace spool::kernels

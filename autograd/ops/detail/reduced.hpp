#pragma once

#include <bit>

#include <spool/autograd/ops/detail/arguments.hpp>

namespace spool::detail {

/// The shapes of one reduction.
struct Reduced {
  Reduced(std::string_view op, const Tensor& x, const Axes& given, bool keepdim)
      : axes(checked_axes(op, given, x)), kept(x.shape()) {
    for (Size axis = 0; axis < x.rank(); ++axis) {
      if (axes[axis]) count *= std::exchange(kept[axis], 1);
      if (!axes[axis] || keepdim) result.push_back(kept[axis]);
    }
  }

  AxisSet axes;
  /// With the reduced axes as size 1.
  Shape kept;
  Shape result;
  Size count = 1;
};

/// A power of two, against which the sum of `count` terms is no larger than their mean.
inline double unit_for_sum(Size count) {
  return static_cast<double>(std::bit_ceil(std::size_t(count)));
}

/// `sqrt(sum(x²) / divisor + floor)`, whose gradient at zero is zero. Neither leaves the range on
/// the way.
Tensor root_of_squares(const OpName& op, const Tensor& x, const Axes& axes, bool keepdim,
                       double divisor, double floor = 0);

}  // namespace spool::detail

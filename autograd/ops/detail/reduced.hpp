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

  kernels::AxisSet axes;
  /// With the reduced axes as size 1.
  Shape kept;
  Shape result;
  Size count = 1;
};

/// A power of two, against which the sum of `count` terms is no larger than their mean.
inline double unit_for_sum(Size count) {
  return static_cast<double>(std::bit_ceil(std::size_t(count)));
}

/// For each vector along `axes`, a power of two against which its squares stay in range: nearly
/// always 1.
Tensor unit_for_squares(const Tensor& x, const Axes& axes);

/// Whether no term of these sums of squares can have been lost to underflow, and their
/// derivatives stay in range.
bool are_in_range(const Tensor& sums);

}  // namespace spool::detail

#pragma once

#include <spool/solvers/detail/iteration.hpp>
#include <spool/solvers/odeint.hpp>

namespace spool::detail::solving {

using CheckedDynamics = Checked<solvers::Dynamics>;

/// The way from one of the times to the next. A step covers a share of it, so its length is an op
/// of those two times, and can differ between examples.
struct Interval {
  Interval(const Tensor& times, Size index, DType dtype);

  Tensor time_at(double share) const { return to(begin + share * wide_length, length.dtype()); }

  /// The first two keep the digits of the times, and the last has the dtype of the state.
  Tensor begin, wide_length, length;
};

/// Where one step begins and ends, as shares of an interval.
struct Step {
  Size interval;
  double from, to;
};

/// By how much to lengthen a step whose error, in units of what is allowed, was this.
inline double growth_for(double error) {
  return std::isnan(error) ? 0.2 : std::clamp(0.9 * std::pow(error, -0.2), 0.2, 10.0);
}

/// One step of Dormand and Prince's method.
class Stages {
 public:
  /// `slope` is `f` at the start, if that is known.
  Stages(const CheckedDynamics& f, const Interval& interval, const Step& step, const Tensor& y,
         const Tensor& slope = {});

  const Tensor& end() const { return end_; }
  /// Calls `f` at the end, and returns that.
  const Tensor& finish();
  /// After that, by how much the method of order 4 differs.
  Tensor error() const;

 private:
  Tensor change(std::span<const double> weights) const;

  const CheckedDynamics& f_;
  const Interval& interval_;
  Step step_;
  std::array<Tensor, 7> slopes_;
  Tensor end_;
};

}  // namespace spool::detail::solving

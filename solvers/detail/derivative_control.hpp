#pragma once

#include <map>

#include <spool/solvers/detail/dormand_prince.hpp>

namespace spool::detail::solving {

/// Steps that suit the values may be far too long for their derivatives: any step follows a
/// pendulum at rest, or a force whose weight is zero. So now and then, this estimates the error of
/// a step's derivatives too, and limits the steps by that.
class DerivativeControl {
 public:
  /// `span` is the length of all the times.
  DerivativeControl(const CheckedDynamics& f, double tolerance, double span)
      : f_(f), tolerance_(tolerance), shortest_(span / 10'000), limit_(span / 100) {}

  double longest_step() const { return is_binding_ ? limit_ : HUGE_VAL; }
  /// For a step from `y` that covers so much time, and whose values are good enough.
  bool accepts(const Interval& interval, const Step& step, double length, const Tensor& y);

 private:
  /// Relative to the derivatives themselves.
  double error_of(const Interval& interval, const Step& step, const Tensor& y);

  const CheckedDynamics& f_;
  double tolerance_;
  /// The tolerance is multiplied by this, for an `f` with kinks.
  double slack_ = 1;
  /// A jump in `f` would otherwise ask for ever shorter steps.
  double shortest_;
  /// Up to this length, steps are taken on trust for a while.
  double limit_;
  bool is_binding_ = false;
  int trusted_steps_ = 0;
  struct Trial {
    double length, error;
  };
  /// The last step that was checked, unless it passed.
  std::optional<Trial> rejected_;
  /// The most that one step has depended on each source, by its number on the tape.
  std::map<std::uint64_t, double> sizes_;
};

}  // namespace spool::detail::solving

#include <spool/autograd/tape/open_transform.hpp>
#include <spool/solvers/detail/dormand_prince.hpp>

namespace spool::detail::solving {
namespace {

// From Dormand and Prince, "A family of embedded Runge-Kutta formulae" (1980).
constexpr std::array<double, 5> stage_times{1.0 / 5, 3.0 / 10, 4.0 / 5, 8.0 / 9, 1};
constexpr std::array<std::array<double, 5>, 5> stage_weights{
    {{1.0 / 5},
     {3.0 / 40, 9.0 / 40},
     {44.0 / 45, -56.0 / 15, 32.0 / 9},
     {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
     {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656}}};
constexpr std::array<double, 6> end_weights{35.0 / 384,     0,        500.0 / 1113, 125.0 / 192,
                                            -2187.0 / 6784, 11.0 / 84};
constexpr std::array<double, 7> error_weights{
    71.0 / 57600, 0, -71.0 / 16695, 71.0 / 1920, -17253.0 / 339200, 22.0 / 525, -1.0 / 40};

Tensor slope_at(const CheckedDynamics& f, const Tensor& t, const Tensor& y) {
  // A function that tracked `y` anew would cut the way back through the earlier steps.
  const OpenTransform open(f.op, TensorList(&y, 1));
  return f(t, y);
}

}  // namespace

Interval::Interval(const Tensor& times, Size index, DType dtype)
    : begin(times[index]), wide_length(times[index + 1] - begin), length(to(wide_length, dtype)) {}

Stages::Stages(const CheckedDynamics& f, const Interval& interval, const Step& step,
               const Tensor& y, const Tensor& slope)
    : f_(f), interval_(interval), step_(step) {
  slopes_[0] = slope.defined() ? slope : slope_at(f, interval.time_at(step.from), y);
  for (std::size_t k = 0; k < stage_times.size(); ++k) {
    slopes_[k + 1] = slope_at(f, interval.time_at(std::lerp(step.from, step.to, stage_times[k])),
                              y + change(stage_weights[k]));
  }
  end_ = y + change(end_weights);
}

const Tensor& Stages::finish() {
  return slopes_.back() = slope_at(f_, interval_.time_at(step_.to), end_);
}

Tensor Stages::error() const { return change(error_weights); }

Tensor Stages::change(std::span<const double> weights) const {
  const double share = step_.to - step_.from;
  Tensor total = slopes_[0] * (share * weights[0]);
  for (std::size_t k = 1; k < weights.size(); ++k) {
    if (weights[k] != 0) total += slopes_[k] * (share * weights[k]);
  }
  return total * interval_.length;
}

}  // namespace spool::detail::solving

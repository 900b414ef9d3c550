#include <algorithm>
#include <cmath>
#include <numbers>

#include <spool/optim/schedule.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::optim {
namespace {

double ratio(Size part, Size whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

Schedule constant(double lr) {
  return {[=](Size) { return lr; }};
}

Schedule step_decay(double lr, Size period, double factor) {
  if (period <= 0) detail::fail("step_decay: the period is {}; it must be positive", period);
  return {[=](Size step) { return lr * std::pow(factor, std::floor(ratio(step, period))); }};
}

Schedule cosine(double lr, Size steps, double final_lr) {
  if (steps <= 0) detail::fail("cosine: the number of steps is {}; it must be positive", steps);
  return {[=](Size step) {
    return std::lerp(final_lr, lr,
                     (1 + std::cos(std::numbers::pi * ratio(std::min(step, steps), steps))) / 2);
  }};
}

Schedule warmup(Size steps, const Schedule& then) {
  if (steps < 0) detail::fail("warmup: the number of steps is {}; it must not be negative", steps);
  return {[=](Size step) {
    return step < steps ? then(0) * ratio(step + 1, steps) : then(step - steps);
  }};
}

}  // namespace spool::optim

#pragma once

#include <functional>

#include <spool/tensor/shape.hpp>

/// Learning rates that change with the step.
namespace spool::optim {

/// A learning rate for each step, and a position: `adam.options.lr = schedule.next();`.
struct Schedule {
  /// The rate at any step, counted from 0.
  std::function<double(Size)> rate;
  /// How many rates `next` has given.
  Size position = 0;

  /// The rate at any step.
  double operator()(Size step) const { return rate(step); }
  /// The rate at `position`, which then moves on.
  double next() { return rate(position++); }
};

/// Always `lr`.
Schedule constant(double lr);
/// Multiplies the rate by `factor` after every `period` steps.
Schedule step_decay(double lr, Size period, double factor = 0.1);
/// Half a cosine, from `lr` down to `final_lr` at step `steps`, where it stays.
Schedule cosine(double lr, Size steps, double final_lr = 0);
/// A straight climb over `steps` to the first rate of `then`, and then that from its start.
Schedule warmup(Size steps, const Schedule& then);

}  // namespace spool::optim

#pragma once

#include <limits>

#include <spool/autograd/derivatives.hpp>

/// Ordinary differential equations.
namespace spool::solvers {

/// `dy/dt`, in the shape of `y`. `t` has no axes.
using Dynamics = std::function<Tensor(const Tensor& t, const Tensor& y)>;

/// For `odeint`.
struct OdeOptions {
  /// Each step's error in each element stays below `atol + rtol * abs(y)`. By default, 1e-5 in f32
  /// and 1e-8 in f64.
  std::optional<double> rtol = {};
  /// By default, a hundredth of `rtol`.
  std::optional<double> atol = {};
  /// Keeps no tape. The backward pass then runs the steps again, a few times over, in memory that
  /// does not grow with their number, and gives the same gradient. `f` is copied; whatever it
  /// refers to must outlive the backward pass.
  bool adjoint = false;
  /// The most steps that it may try between two of the times.
  Size max_steps = 100'000;
  /// The longest time that one step may cover. Set it if `f` has pulses that a step could jump
  /// over.
  double max_step = std::numeric_limits<double>::infinity();
};

/// `[times, shape of start...]`: the solution that is `start` at `times[0]`, by Dormand and
/// Prince's adaptive method of order 5. `times` rise or fall. It is differentiable in them too.
Tensor odeint(const Dynamics& f, const Tensor& start, const Tensor& times,
              const OdeOptions& options = {});

}  // namespace spool::solvers

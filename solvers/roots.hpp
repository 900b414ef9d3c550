#pragma once

#include <spool/autograd/derivatives.hpp>

/// Solvers whose results are differentiable, to every order, in each Parameter and tracked tensor
/// that their function reads. Each throws if it does not converge. Within one solve, every call of
/// the function draws the same random numbers, and only one may change Buffers.
namespace spool::solvers {

/// For `fixed_point`, `find_root` and `cg`.
struct Options {
  /// Relative to the size of the solution or, for `cg`, of `b`. By default, each element comes as
  /// near as rounding lets it.
  std::optional<double> tolerance = {};
  /// By default, 10,000 for `fixed_point`, 200 for `find_root`, and ten for each unknown for `cg`.
  std::optional<Size> max_iterations = {};
};

/// The `z` with `z = f(z)`, by applying `f` again and again. Its derivatives are those of the exact
/// solution, so they keep only one call of `f`, and do not reach `start`.
Tensor fixed_point(const TensorFunction& f, const Tensor& start, const Options& options = {});

/// An `r` with `f(r) = 0`, by Newton's method with a line search. `f` keeps the shape. Its
/// derivatives are as for `fixed_point`.
Tensor find_root(const TensorFunction& f, const Tensor& start, const Options& options = {});

/// The `w` with `apply(w) = b`, by conjugate gradients. `apply` is linear, symmetric and definite,
/// and keeps the shape. Its derivatives are as for `fixed_point`, and reach `b` too.
Tensor cg(const TensorFunction& apply, const Tensor& b, const Options& options = {});

}  // namespace spool::solvers

#pragma once

#include <spool/solvers/detail/iteration.hpp>

/// Linear systems whose matrix is known only by its products. The largest element of `b` is 1 or 0.
namespace spool::detail::solving {

using LinearMap = FunctionRef<Tensor(const Tensor&)>;

struct Attempt {
  Tensor solution;
  /// The length of `b - apply(solution)` over that of `b`, in the worst example.
  double residual;
  Size iterations;
  /// The residual is within the tolerance, or as small as rounding lets it be.
  bool has_converged;
};

/// For a symmetric and definite map.
Attempt conjugate_gradients(LinearMap apply, const Tensor& b, double tolerance,
                            Size most_iterations);

/// For any regular map. It keeps at most `2 * minimal_residual_depth` vectors.
Attempt minimal_residual(LinearMap apply, const Tensor& b, double tolerance, Size most_iterations);
inline constexpr Size minimal_residual_depth = 40;

/// `solve(b)`, for a `b` of any size, whose squares would otherwise leave the range of its dtype.
/// An example that is not finite gives NaN.
Tensor at_unit_size(const Tensor& b, LinearMap solve);

}  // namespace spool::detail::solving

#pragma once

#include <spool/solvers/detail/linearization.hpp>

namespace spool::detail::solving {

/// Gives `x` with `Jᵀ x = b`, for the Jacobian `J` of a residual.
using AdjointSolver = std::function<Tensor(const Linearization& residual, const Tensor& b)>;

/// `root`, at which `residual` is zero, with the derivatives that the implicit function theorem
/// gives it. `residual` is called once, or not at all if nothing is being recorded.
Tensor implicit_solution(const OpName& op, const Tensor& root, LinearMap residual,
                         const AdjointSolver& solve_adjoint);

}  // namespace spool::detail::solving

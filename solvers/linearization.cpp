#include <spool/autograd/tape/forward/forward_sweep.hpp>
#include <spool/autograd/tape/open_transform.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/autograd/transforms/traced.hpp>
#include <spool/solvers/detail/linearization.hpp>
#include <spool/tensor/detail/rewording.hpp>

namespace spool::detail::solving {
namespace {

/// A system is formed and factored at once if it has up to so many unknowns; after a short try of
/// iterations; or after a long one.
constexpr Size tiny_system = 16, small_system = 1024, largest_dense_system = 8192;
constexpr Size most_krylov_iterations = 4000;

}  // namespace

Linearization::Linearization(std::string_view name, LinearMap f, const Tensor& at)
    : op(name), argument_(value_of(at)) {
  const HiddenTangents hidden;
  const Setting<bool> recording(recorder.paused, false), taping(recorder.tapes_tangents, true);
  // Under `vmap`, each example has an argument of its own, even if they all start alike.
  for (const Level& level : open_levels) argument_ = lifted_to(argument_, level);
  Entry::attach(argument_, Entry::Kind::leaf, "the solution");
  const OpenTransform open(op, TensorList(&argument_, 1));
  result_ = f(argument_);
}

Tensor Linearization::pull(const Tensor& dy) const {
  const Gradients found =
      sweep({result_}, {dy}, {.retain = true, .targets = TensorList(&argument_, 1)});
  if (!found.contains(argument_)) {
    fail(
        "{}: on the tape, the function's result does not depend on its argument. It must be made "
        "of ops, and not read elements",
        op);
  }
  return found[argument_];
}

Tensor Linearization::push(const Tensor& dx) const {
  if (diagonal().defined()) return diagonal() * dx;
  return ForwardSweep({argument_}, *entry_of(result_)).tangent({dx}, false);
}

bool Linearization::is_symmetric() const {
  const Tensor probe = probe_like(result_), image = pull(probe);
  return holds_everywhere(vector_norm(push(probe) - image) <=
                          64 * epsilon_of(image) * vector_norm(image));
}

const Tensor& Linearization::diagonal() const {
  if (diagonal_) return *diagonal_;
  // Only a diagonal matrix lets any choice of signs through unchanged.
  const Tensor signs = probe_like(result_);
  const Tensor sums = pull(ones_like(value_of(result_))), expected = sums * signs;
  const bool is_diagonal =
      result_.numel() == 1 ||
      holds_everywhere(abs(pull(signs) - expected) <= 64 * epsilon_of(sums) * abs(expected));
  return diagonal_.emplace(is_diagonal ? sums : Tensor());
}

Tensor Linearization::solve(const Tensor& b, bool is_transposed) const {
  if (const Tensor& slopes = diagonal(); slopes.defined()) {
    if (primitives::holds_anywhere((b != 0) & ((slopes == 0) | isinf(slopes))))
      fail("{}: the function's Jacobian is singular, or infinite, at the point that was reached",
           op);
    return where(b == 0, 0, b / slopes);
  }
  if (b.numel() <= tiny_system) return solve_densely(b, is_transposed);
  const auto apply = [&](const Tensor& x) { return is_transposed ? pull(x) : push(x); };
  return at_unit_size(b, [&](const Tensor& unit) {
    const double tolerance = 16 * epsilon_of(b);
    Attempt attempt = minimal_residual(apply, unit, tolerance, minimal_residual_depth);
    if (!attempt.has_converged && b.numel() > small_system) {
      attempt = is_symmetric() ? conjugate_gradients(apply, unit, tolerance, 4 * b.numel())
                               : minimal_residual(apply, unit, tolerance, most_krylov_iterations);
    }
    if (attempt.has_converged) return attempt.solution;
    if (b.numel() <= largest_dense_system) return solve_densely(unit, is_transposed);
    fail(
        "{}: a linear system in the function's Jacobian did not converge: its relative residual is "
        "{:.3g} after {} iterations. If the unknowns are many small problems, solve one under "
        "vmap. "
        "If they are a mesh's, write a u = g(u) as u - linalg::solve(a, g(u))",
        op, attempt.residual, attempt.iterations);
  });
}

Tensor Linearization::solve_densely(const Tensor& b, bool is_transposed) const {
  const Tensor matrix =
      reshape(Linearized{{argument_}, result_}.jacobians(false)[0], {b.numel(), b.numel()});
  return naming(fmt::format("{}: with the function's Jacobian", op), [&] {
    return reshape(linalg::solve(is_transposed ? transpose(matrix) : matrix, flatten(b)),
                   b.shape());
  });
}

}  // namespace spool::detail::solving

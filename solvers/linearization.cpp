#include <spool/autograd/tape/forward/forward_sweep.hpp>
#include <spool/autograd/tape/open_transform.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/autograd/transforms/traced.hpp>
#include <spool/solvers/detail/linearization.hpp>
#include <spool/tensor/detail/rewording.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>

namespace spool::detail::solving {
namespace {

/// Up to so many unknowns, a system that is slow to iterate on is formed and factored.
constexpr Size most_dense_unknowns = 2048;
constexpr Size most_krylov_iterations = 10'000;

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

Tensors Linearization::sources() const { return Interior({result_}, first_).sources(); }

Tensor Linearization::pull(const Tensor& dy) const {
  const Gradients found =
      sweep({result_}, {dy}, {.retain = true, .targets = TensorList(&argument_, 1)});
  if (!found.contains(argument_)) {
    fail(
        "{}: on the tape, the function's result does not depend on its argument; it must be made "
        "of "
        "ops, and not read elements",
        op);
  }
  return found[argument_];
}

const Tensor& Linearization::diagonal() const {
  if (diagonal_) return *diagonal_;
  // Only a diagonal matrix lets any choice of signs through unchanged.
  Generator draws;
  const Tensor signs = [&] {
    const auto once_for_all = OpenLevels::none();
    return primitives::around_either_one(
        rand_like(DeviceOf(result_).zeros(result_.shape(), result_.dtype()), draws));
  }();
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
  const ForwardSweep forward({argument_}, *entry_of(result_));
  const auto apply = [&](const Tensor& x) {
    return is_transposed ? pull(x) : forward.tangent({x}, false);
  };
  return at_unit_size(b, [&](const Tensor& unit) {
    const bool is_small = b.numel() <= most_dense_unknowns;
    const Attempt attempt =
        minimal_residual(apply, unit, 16 * epsilon_of(b),
                         is_small ? minimal_residual_depth : most_krylov_iterations);
    if (attempt.has_converged) return attempt.solution;
    if (is_small) return solve_densely(unit, is_transposed);
    fail(
        "{}: a linear system in the function's Jacobian did not converge: after {} iterations, its "
        "relative residual is {:.3g}. If the unknowns are many small problems, solve one under "
        "vmap",
        op, attempt.iterations, attempt.residual);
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

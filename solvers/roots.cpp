#include <spool/solvers/detail/implicit.hpp>
#include <spool/solvers/roots.hpp>

namespace spool::solvers {

using detail::fail;
using detail::value_of;
using namespace detail::solving;

namespace {

using CheckedFunction = Checked<const TensorFunction&>;

Size iteration_limit(std::string_view op, const Options& options, Size usual) {
  check_tolerance(op, "the tolerance", options.tolerance);
  const Size limit = options.max_iterations.value_or(usual);
  if (limit < 1) fail("{}: max_iterations is {}; it must be 1 or more", op, limit);
  return limit;
}

/// Judges the change that one iteration makes, beside the size of the solution.
class Convergence {
 public:
  explicit Convergence(std::optional<double> tolerance) : tolerance_(tolerance) {}

  /// `usual` is the tolerance, in units of rounding, if the user gave none.
  Tensor has_arrived(const Tensor& change, const Tensor& size, double usual) {
    // A solution of zero has no size of its own.
    largest_ = largest_.defined() ? maximum(largest_, largest_size(size)) : largest_size(size);
    return change <= tolerance_.value_or(usual * epsilon_of(size)) *
                         maximum(size, epsilon_of(size) * largest_);
  }

  /// Whether a change that no longer shrinks may be the function's own rounding errors.
  Tensor is_noise(const Tensor& change, const Tensor& size) const {
    const double epsilon = epsilon_of(size);
    return change <= (tolerance_ ? *tolerance_ * size : std::sqrt(epsilon) * size + 8 * epsilon);
  }

 private:
  std::optional<double> tolerance_;
  Tensor largest_;
};

Tensor iterated(const CheckedFunction& f, Tensor z, const Options& options) {
  const Size limit = iteration_limit(f.op, options, 10'000);
  const Searching searching;
  Convergence convergence(options.tolerance);
  Tensor change, least_change, idle;
  for (Size count = 1; count <= limit; ++count) {
    // It is recorded, since `f` may take a gradient in its argument.
    const Tensor next = value_of(Linearization(f.op, f, z).result());
    change = largest_size(next - std::exchange(z, next));
    const Tensor size = largest_size(z);
    if (!holds_everywhere(isfinite(change)))
      fail("{}: it did not converge: the result of iteration {} is not finite", f.op, count);
    idle = count == 1 ? zeros_like(change) : where(change < least_change, 0, idle + 1);
    least_change = count == 1 ? change : minimum(change, least_change);
    // A slow iteration may go on for a while between its gains.
    const Tensor has_stalled = idle > 3 + count / 8;
    if (holds_everywhere(convergence.has_arrived(change, size, 2) |
                         (has_stalled & convergence.is_noise(change, size))))
      return z;
  }
  fail(
      "{}: it did not converge: after {} iterations the residual, the largest element of f(z) - z, "
      "is "
      "{:.3g}. If f is no contraction, use find_root on f(z) - z",
      f.op, limit, worst_of(change));
}

class Newton {
 public:
  Newton(const CheckedFunction& f, const Tensor& start) : f_(f), at_(f.op, f, start) {
    // The function may compute in a wider dtype than the start's.
    if (at_.result().dtype() != start.dtype()) at_ = {f.op, f, to(start, at_.result().dtype())};
    if (!primitives::is_finite(at_.result()))
      fail("{}: the function is not finite at the start", f.op);
  }

  Tensor run(const Options& options) {
    const Size limit = iteration_limit(f_.op, options, 200);
    Convergence convergence(options.tolerance);
    for (Size count = 0; count < limit; ++count) {
      const Tensor z = at_.argument();
      if (holds_everywhere(at_.result() == 0)) return value_of(z);
      is_elementwise_ = at_.diagonal().defined();
      const Tensor step = at_.solve(-at_.result(), false), change = size_of(step);
      const Tensor has_arrived = convergence.has_arrived(change, size_of(z), 16);
      if (holds_everywhere(has_arrived)) return z + step;
      const Tensor is_stuck = advance(step, has_arrived | convergence.is_noise(change, size_of(z)));
      if (!holds_everywhere(is_stuck | has_arrived)) continue;
      if (holds_everywhere(has_arrived | convergence.is_noise(change, size_of(z))))
        return value_of(at_.argument());
      give_up("no step makes the residual smaller, so there may be no root near here");
    }
    give_up(fmt::format("{} iterations have passed", limit));
  }

 private:
  /// Unknowns that do not affect each other are judged, and shortened, each by itself.
  Tensor size_of(const Tensor& x) const { return is_elementwise_ ? abs(x) : largest_size(x); }
  Tensor misfit_of(const Tensor& r) const { return is_elementwise_ ? abs(r) : vector_norm(r); }

  /// Takes as much of `step` as makes the residual smaller, and returns where none does. A step
  /// that `is_tiny` is taken whole or not at all.
  Tensor advance(const Tensor& step, const Tensor& is_tiny) {
    constexpr int most_halvings = 60;
    const Tensor z = at_.argument(), before = misfit_of(at_.result());
    Tensor share = ones_like(before);
    for (int halvings = 0;; ++halvings) {
      at_ = {f_.op, f_, where(share == 0, z, z + share * step)};
      const Tensor suits = (misfit_of(at_.result()) < (1 - 1e-4 * share) * before) | (share == 0);
      if (holds_everywhere(suits) || halvings > most_halvings) return share == 0;
      share =
          where(suits, share, where(is_tiny, 0, halvings < most_halvings ? share / 2 : 0 * share));
    }
  }

  [[noreturn]] void give_up(std::string_view reason) const {
    fail("{}: it did not converge: {}. The residual, the largest element of f(r), is {:.3g}", f_.op,
         reason, worst_of(abs(at_.result())));
  }

  const CheckedFunction& f_;
  Linearization at_;
  bool is_elementwise_ = false;
};

Tensor by_jacobian(const Linearization& residual, const Tensor& b) {
  return residual.solve(b, true);
}

Tensor by_conjugate_gradients(LinearMap apply, const Tensor& b, const Options& options) {
  return at_unit_size(b, [&](const Tensor& unit) {
    const Attempt attempt =
        conjugate_gradients(apply, unit, options.tolerance.value_or(8 * epsilon_of(b)),
                            iteration_limit("cg", options, 10 * b.numel() + 10));
    if (attempt.has_converged) return attempt.solution;
    fail(
        "cg: it did not converge: after {} iterations the residual is {:.3g} times b. The function "
        "must be linear, symmetric and definite; for any other, use find_root",
        attempt.iterations, attempt.residual);
  });
}

}  // namespace

Tensor fixed_point(const TensorFunction& f, const Tensor& start, const Options& options) {
  const CheckedFunction step{"fixed_point", f};
  return implicit_solution(
      "fixed_point", iterated(step, value_of(detail::as_floating(start)), options),
      [&](const Tensor& z) { return step(z) - z; }, by_jacobian);
}

Tensor find_root(const TensorFunction& f, const Tensor& start, const Options& options) {
  const CheckedFunction residual{"find_root", f};
  const Tensor root = [&] {
    const Searching searching;
    return Newton(residual, detail::as_floating(start)).run(options);
  }();
  return implicit_solution("find_root", root, residual, by_jacobian);
}

Tensor cg(const TensorFunction& apply, const Tensor& b, const Options& options) {
  const CheckedFunction product{"cg", apply};
  const Tensor solution = [&] {
    const Searching searching;
    const Tensor side = value_of(detail::as_floating(b));
    if (!primitives::is_finite(side)) fail("cg: b holds a NaN or an infinity");
    // The function may compute in a wider dtype than that of `b`.
    return by_conjugate_gradients(product, to(side, product(side).dtype()), options);
  }();
  return implicit_solution(
      "cg", solution, [&](const Tensor& w) { return product(w) - b; },
      [options](const Linearization& residual, const Tensor& dw) {
        return by_conjugate_gradients([&](const Tensor& x) { return residual.pull(x); }, dw,
                                      options);
      });
}

}  // namespace spool::solvers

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

/// Judges the change that one iteration makes, beside the solution.
class Convergence {
 public:
  explicit Convergence(std::optional<double> tolerance) : tolerance_(tolerance) {}

  /// For each element. Without a tolerance, each must have settled to so many `roundings` of its
  /// own.
  Tensor has_arrived(const Tensor& change, const Tensor& z, double roundings) {
    if (tolerance_) return abs(change) <= *tolerance_ * size_of(largest_size(z));
    return abs(change) <= roundings * epsilon_of(z) * size_of(abs(z));
  }

  /// Whether a change that no longer shrinks may be the function's own rounding errors.
  static Tensor is_noise(const Tensor& change, const Tensor& size) {
    return abs(change) <= std::pow(epsilon_of(size), 2.0 / 3) * size + 8 * epsilon_of(size);
  }

 private:
  /// A solution of zero has no size of its own.
  Tensor size_of(const Tensor& size) {
    largest_ = largest_.defined() ? maximum(largest_, size) : size;
    return maximum(size, epsilon_of(size) * largest_);
  }

  std::optional<double> tolerance_;
  Tensor largest_;
};

/// Counts the iterations since either of two measures of the change reached a new low. The second
/// sees the small elements too.
class Progress {
 public:
  Tensor has_stalled(const Tensor& change, const Tensor& z, Size count) {
    const Tensor now = stack({largest_size(change), sum(quotient(change, change + abs(z)))});
    idle_ = count == 1 ? zeros_like(now[0]) : where(any(now < lows_), 0, idle_ + 1);
    lows_ = count == 1 ? now : minimum(now, lows_);
    // A slow iteration may go on for a while between its gains.
    return idle_ > 2 + count / 8;
  }

 private:
  Tensor lows_, idle_;
};

Tensor iterated(const CheckedFunction& f, Tensor z, const Options& options) {
  const Size limit = iteration_limit(f.op, options, 10'000);
  const Searching searching;
  Convergence convergence(options.tolerance);
  Progress progress;
  Tensor residual;
  for (Size count = 1; count <= limit; ++count) {
    // It is recorded, since `f` may take a gradient in its argument.
    const Tensor next = value_of(Linearization(f.op, f, z).result());
    const Tensor change = abs(next - std::exchange(z, next));
    residual = largest_size(change);
    if (!holds_everywhere(isfinite(residual)))
      fail("{}: it did not converge: the result of iteration {} is not finite", f.op, count);
    const Tensor is_noise =
        progress.has_stalled(change, z, count) & Convergence::is_noise(residual, largest_size(z));
    if (holds_everywhere(all(convergence.has_arrived(change, z, 2)) | is_noise)) return z;
  }
  fail(
      "{}: it did not converge: after {} iterations, the largest element of the residual f(z) - z "
      "is {:.3g}. If f is no contraction, use find_root on f(z) - z",
      f.op, limit, worst_of(residual));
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
      const Tensor step = at_.solve(-at_.result(), false);
      const Tensor has_arrived = together(convergence.has_arrived(step, z, 16));
      if (holds_everywhere(has_arrived)) return z + step;
      const auto [is_stuck, is_noise] = advance(step, has_arrived);
      if (!holds_everywhere(is_stuck | has_arrived)) continue;
      if (holds_everywhere(is_noise)) return value_of(at_.argument());
      give_up("no step makes the residual smaller, so there may be no root near here");
    }
    give_up(fmt::format("{} iterations have passed", limit));
  }

 private:
  /// Unknowns that do not affect each other are judged, and shortened, each by itself.
  Tensor together(const Tensor& mask) const { return is_elementwise_ ? mask : all(mask); }
  Tensor misfit_of(const Tensor& r) const { return is_elementwise_ ? abs(r) : vector_norm(r); }

  /// Whether rounding alone explains the step from a point, or the residual there.
  Tensor is_noise_at(const Linearization& point, const Tensor& step) const {
    const Tensor size = abs(point.argument());
    Tensor reach = zeros_like(size);
    // One probe may happen to cancel in some equation.
    for (int seed = 0; seed < 4; ++seed)
      reach = maximum(reach, abs(point.push((size + 0.5) * probe_like(size, seed))));
    return together(Convergence::is_noise(step, size)) |
           together(abs(point.result()) <= 16 * epsilon_of(size) * reach);
  }

  /// Takes as much of `step` as makes the residual smaller. Returns where none does, and where none
  /// need, since that is as near as rounding lets it come.
  std::pair<Tensor, Tensor> advance(const Tensor& step, Tensor is_noise) {
    constexpr int most_halvings = 60;
    const Linearization from = at_;
    const Tensor &z = from.argument(), before = misfit_of(from.result());
    Tensor share = ones_like(before);
    for (int halvings = 0;; ++halvings) {
      at_ = {f_.op, f_, where(share == 0, z, z + share * step)};
      const Tensor suits = (misfit_of(at_.result()) < (1 - 1e-4 * share) * before) | (share == 0);
      if (holds_everywhere(suits)) return {share == 0, is_noise};
      if (halvings == 0) is_noise = is_noise | is_noise_at(from, step);
      share =
          where(suits, share, where(is_noise, 0, halvings < most_halvings ? share / 2 : 0 * share));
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
      [&](const Tensor& z) { return step.with_effects(z) - z; }, by_jacobian);
}

Tensor find_root(const TensorFunction& f, const Tensor& start, const Options& options) {
  const CheckedFunction residual{"find_root", f};
  const Tensor root = [&] {
    const Searching searching;
    return Newton(residual, detail::as_floating(start)).run(options);
  }();
  return implicit_solution(
      "find_root", root, [&](const Tensor& r) { return residual.with_effects(r); }, by_jacobian);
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
      "cg", solution, [&](const Tensor& w) { return product.with_effects(w) - b; },
      [options](const Linearization& residual, const Tensor& dw) {
        return by_conjugate_gradients([&](const Tensor& x) { return residual.pull(x); }, dw,
                                      options);
      });
}

}  // namespace spool::solvers

#include <spool/solvers/detail/krylov.hpp>

namespace spool::detail::solving {
namespace {

/// A system, and the best solution so far.
struct KrylovSystem {
  /// `improve(residual, iterations)` gives a correction, and counts its iterations. Its own idea of
  /// the residual drifts from the true one, so it is run until that too is small.
  Attempt solve(Size most_iterations, const auto& improve) {
    Attempt attempt{zeros_like(b), worst_of(sign(length)), 0, false};
    Tensor residual = b;
    while (attempt.residual > tolerance && attempt.iterations < most_iterations) {
      attempt.solution += improve(residual, attempt.iterations);
      residual = b - apply(attempt.solution);
      const double before =
          std::exchange(attempt.residual, worst_of(quotient(vector_norm(residual), length)));
      // A singular map lets the solution grow until its rounding excuses any residual.
      attempt.has_converged =
          attempt.residual <= tolerance ||
          ((has_settled || attempt.residual < 0.1) && is_rounding(residual, attempt.solution));
      if (attempt.has_converged || !(attempt.residual < 0.999 * before)) break;
    }
    attempt.has_converged |= attempt.residual <= tolerance;
    return attempt;
  }

  /// Whether rounding the solution would leave as large a residual.
  bool is_rounding(const Tensor& residual, const Tensor& solution) const {
    const Tensor noise = 8 * epsilon_of(b) * vector_norm(apply(solution * probe_like(b)));
    return holds_everywhere(vector_norm(residual) <= maximum(tolerance * length, noise));
  }

  LinearMap apply;
  const Tensor& b;
  double tolerance;
  Tensor length = vector_norm(b);
  /// The method's own idea of the residual has reached the tolerance.
  bool has_settled = false;
};

/// Directions whose images under the map are orthonormal, as the rows of two matrices.
class Basis {
 public:
  /// Adds what is new in a direction and its image, and returns that.
  std::pair<Tensor, Tensor> extend(Tensor direction, Tensor image) {
    const Tensor given_length = vector_norm(image);
    // One round leaves an error in proportion to what it took away.
    for (int round = 0; round < 2 && images_.defined(); ++round) {
      const Tensor shares = matmul(images_, image);
      image -= matmul(shares, images_);
      direction -= matmul(shares, directions_);
    }
    const Tensor length = vector_norm(image);
    const Tensor scale = where(length > epsilon_of(image) * given_length, 1 / length, 0);
    direction *= scale;
    image *= scale;
    append(directions_, direction);
    append(images_, image);
    return {direction, image};
  }

 private:
  static void append(Tensor& rows, const Tensor& row) {
    rows = rows.defined() ? cat({rows, unsqueeze(row, 0)}) : unsqueeze(row, 0);
  }

  Tensor directions_, images_;
};

}  // namespace

Attempt conjugate_gradients(LinearMap apply, const Tensor& b, double tolerance,
                            Size most_iterations) {
  KrylovSystem system{apply, b, tolerance};
  const Tensor goal = square(tolerance * system.length);
  return system.solve(most_iterations, [&](Tensor residual, Size& iterations) {
    Tensor x = zeros_like(b), direction = residual, squares = dot(residual, residual);
    for (; iterations < most_iterations && primitives::holds_anywhere(squares > goal);
         ++iterations) {
      const Tensor image = apply(direction), curvature = dot(direction, image);
      // An example that has arrived stays where it is.
      const Tensor step = where(squares > goal, squares / curvature, 0);
      x += step * direction;
      residual -= step * image;
      const Tensor before = std::exchange(squares, dot(residual, residual));
      direction = residual + where(before > goal, squares / before, 0) * direction;
    }
    system.has_settled = holds_everywhere(squares <= goal);
    return x;
  });
}

// GMRES, in the form that needs no Hessenberg matrix: Jiránek and Rozložník's "adaptive simpler"
// one.
Attempt minimal_residual(LinearMap apply, const Tensor& b, double tolerance, Size most_iterations) {
  KrylovSystem system{apply, b, tolerance};
  const Tensor goal = tolerance * system.length;
  return system.solve(most_iterations, [&](const Tensor& start, Size& iterations) {
    Basis basis;
    Tensor residual = flatten(start), x = zeros_like(residual), length = vector_norm(residual);
    Tensor next = quotient(residual, length);
    for (Size depth = 0; depth < std::min(minimal_residual_depth, b.numel()) &&
                         primitives::holds_anywhere(length > goal);
         ++depth, ++iterations) {
      const Tensor product = flatten(apply(reshape(next, b.shape())));
      const auto [direction, image] = basis.extend(next, product);
      const Tensor step = where(length > goal, dot(image, residual), 0);
      x += step * direction;
      residual -= step * image;
      // A residual that has hardly changed would bring nothing new.
      const Tensor before = std::exchange(length, vector_norm(residual));
      next = where(length < 0.9 * before, quotient(residual, length), image);
    }
    return reshape(x, b.shape());
  });
}

Tensor at_unit_size(const Tensor& b, LinearMap solve) {
  const Tensor size = largest_size(b);
  return size * solve(where(isfinite(size), quotient(b, size), 0));
}

}  // namespace spool::detail::solving

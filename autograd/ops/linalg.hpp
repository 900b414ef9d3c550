#pragma once

#include <variant>

#include <spool/autograd/ops/complex.hpp>
#include <spool/autograd/ops/sparse.hpp>

/// Linear algebra over the last two axes; any others are a batch. An error says which matrix of the
/// batch is singular or indefinite. A matrix that holds a NaN or an infinity gives NaN, unless it
/// is only substituted into.
namespace spool::linalg {

/// An argument that may be a Tensor, a Parameter or a Sparse.
class AnyMatrix {
 public:
  AnyMatrix(const Tensor& dense) : matrix_(dense) {}
  AnyMatrix(const detail::CellHandle& dense) : matrix_(dense.value()) {}
  AnyMatrix(const Sparse& sparse) : matrix_(sparse) {}

 private:
  friend Tensor solve(const AnyMatrix& a, const Tensor& b);

  std::variant<Tensor, Sparse> matrix_;
};

/// `x` with `a x = b`. `b` is `[..., n, k]`, or vectors: `[n]`, or a dense `a`'s shape without its
/// last axis. A Sparse is factored on the CPU, in f64, and keeps its factors for later calls.
Tensor solve(const AnyMatrix& a, const Tensor& b);

/// What `lu_factor` returns, in LAPACK's form.
struct LU {
  /// The upper factor and, below its diagonal, the lower one, whose own diagonal is ones.
  Tensor lu;
  /// `[..., n]` of i64: for each row in turn, the row that it was swapped with, counted from 1.
  Tensor pivots;
};

/// The factors of square matrices, with which `lu_solve` is quick to solve again and again.
LU lu_factor(const Tensor& a);
/// `x` with `a x = b`, given those. `b` is `[..., n, k]` or `[n]`.
Tensor lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b);

/// For `solve_triangular`.
struct TriangularOptions {
  /// Which triangle of `a` is read.
  bool upper = false;
  /// `a x = b`, or else `x a = b`.
  bool left = true;
  /// Takes the diagonal to be ones.
  bool unitriangular = false;
};

/// `solve` by substitution, for one triangle of `a`.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options = {});

/// `x` with `a x = b`, given `cholesky(a)`. `b` is `[..., n, k]`.
Tensor cholesky_solve(const Tensor& b, const Tensor& factor);

/// The sum of `aⁿ / n!`.
Tensor matrix_exp(const Tensor& a);

/// The `x` of least norm among those that minimise `|a x - b|`, for `a` of any shape and rank.
Tensor lstsq(const Tensor& a, const Tensor& b);

/// The inverse. `solve` is faster and more accurate than multiplying by it.
Tensor inv(const Tensor& a);
/// The pseudo-inverse. Singular values that rounding alone could explain count as zero, here and in
/// `lstsq`: those below `max(m, n) * epsilon` times the largest, or `4 * min(m, n) * epsilon` if
/// that is less and the dtype is f32.
Tensor pinv(const Tensor& a);

/// The determinant. Its first two derivatives hold at singular matrices too.
Tensor det(const Tensor& a);

/// What `slogdet` returns.
struct SignedLog {
  /// -1, 0 or 1.
  Tensor sign;
  /// The logarithm of the determinant's size.
  Tensor logabsdet;
};

/// The determinant as `sign * exp(logabsdet)`, which cannot overflow.
SignedLog slogdet(const Tensor& a);

/// For `cholesky`.
struct CholeskyOptions {
  /// Gives the transpose.
  bool upper = false;
};

/// The lower `l` with `l lᵀ = a`, or its transpose. `a` must be symmetric, and so is its gradient.
Tensor cholesky(const Tensor& a, const CholeskyOptions& options = {});

/// What `qr` returns: `a = q r`.
struct QR {
  /// `[..., m, min(m, n)]`, with orthonormal columns.
  Tensor q;
  /// `[..., min(m, n), n]`, upper triangular.
  Tensor r;
};

/// The reduced QR factorisation. It has a gradient only at full rank.
QR qr(const Tensor& a);

/// What `eigh` returns.
struct Eigensystem {
  /// Ascending.
  Tensor eigenvalues;
  /// As columns.
  Tensor eigenvectors;
};

/// Eigenvalues and their vectors. `a` must be symmetric, and so is its gradient. Where eigenvalues
/// repeat, a gradient through their own vectors, and a second derivative, are not finite.
Eigensystem eigh(const Tensor& a);
/// The eigenvalues alone.
Tensor eigvalsh(const Tensor& a);

/// What `eig` returns.
struct ComplexEigensystem {
  /// Ascending by their real parts, and then by their imaginary ones.
  Complex eigenvalues;
  /// As columns of length 1, each with its largest element real and positive.
  Complex eigenvectors;
};

/// Eigenvalues and their vectors, of any real square matrix. Where eigenvalues repeat, derivatives
/// may not exist.
ComplexEigensystem eig(const Tensor& a);
/// The eigenvalues alone.
Complex eigvals(const Tensor& a);

/// Reduced: `a = u diag(s) vh`, with `min(m, n)` singular values, descending.
struct SVD {
  /// `[..., m, min(m, n)]`, with orthonormal columns.
  Tensor u;
  /// `[..., min(m, n)]`.
  Tensor s;
  /// `[..., min(m, n), n]`, with orthonormal rows.
  Tensor vh;
};

/// The singular value decomposition. Where singular values repeat, or are zero in a matrix that is
/// not square, a gradient through their own vectors, and a second derivative, are not finite.
SVD svd(const Tensor& a);
/// The singular values alone.
Tensor svdvals(const Tensor& a);

}  // namespace spool::linalg

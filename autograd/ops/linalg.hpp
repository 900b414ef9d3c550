#pragma once

#include <spool/tensor/tensor.hpp>

/// Linear algebra over the last two axes; any others are a batch. An error says which matrix of the
/// batch is singular or indefinite. A matrix that holds a NaN or an infinity gives NaN.
namespace spool::linalg {

/// `x` with `a x = b`. `b` is `[..., n, k]`, or vectors: `[n]`, or `a`'s shape without its last
/// axis.
Tensor solve(const Tensor& a, const Tensor& b);

struct TriangularOptions {
  /// Which triangle of `a` is read.
  bool upper = false;
  /// `a x = b`, or else `x a = b`.
  bool left = true;
  /// Takes the diagonal to be ones.
  bool unitriangular = false;
};

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options = {});

/// The `x` of least norm among those that minimise `|a x - b|`, for `a` of any shape and rank.
Tensor lstsq(const Tensor& a, const Tensor& b);

Tensor inv(const Tensor& a);
/// Singular values below `max(m, n) * epsilon` times the largest count as zero.
Tensor pinv(const Tensor& a);

Tensor det(const Tensor& a);

struct SignedLog {
  Tensor sign;
  Tensor logabsdet;
};

SignedLog slogdet(const Tensor& a);

struct CholeskyOptions {
  bool upper = false;
};

/// The lower `l` with `l lᵀ = a`, or its transpose. `a` must be symmetric, and so is its gradient.
Tensor cholesky(const Tensor& a, const CholeskyOptions& options = {});

struct QR {
  /// `[..., m, min(m, n)]`
  Tensor q;
  /// `[..., min(m, n), n]`
  Tensor r;
};

QR qr(const Tensor& a);

struct Eigensystem {
  /// Ascending.
  Tensor eigenvalues;
  /// As columns. They have a gradient only where the eigenvalues are distinct.
  Tensor eigenvectors;
};

/// `a` must be symmetric, and so is its gradient.
Eigensystem eigh(const Tensor& a);
Tensor eigvalsh(const Tensor& a);

/// Reduced: `a = u diag(s) vh`, with `min(m, n)` singular values, descending.
struct SVD {
  Tensor u;
  Tensor s;
  Tensor vh;
};

SVD svd(const Tensor& a);
Tensor svdvals(const Tensor& a);

}  // namespace spool::linalg

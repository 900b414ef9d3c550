#pragma once

#include <string_view>

#include <spool/tensor/kernels/elements.hpp>

/// Factorisations of `[..., m, n]` float tensors. A matrix that holds a NaN or an infinity never
/// reaches LAPACK, some of whose routines would loop on it: its results are all NaN.
namespace spool::kernels {

/// `a` and `b` have the same leading axes. Errors name `op`.
Tensor lu_solve(std::string_view op, const Tensor& a, const Tensor& b);
Tensor triangular_solve(const Tensor& a, const Tensor& b, bool upper, bool unit_diagonal);

struct Determinant {
  Tensor sign;
  Tensor log_size;
};
Determinant log_determinant(const Tensor& a);

/// Throws if a matrix is far from symmetric; rounding errors and finite differences pass.
void check_symmetric(std::string_view op, const Tensor& a);

Tensor cholesky_factor(const Tensor& a);

/// Reduced: `{q, r}`.
std::array<Tensor, 2> qr_factors(const Tensor& a);

/// `{values, vectors}`, ascending. Without `vectors`, the second is empty.
std::array<Tensor, 2> symmetric_eigen(const Tensor& a, bool vectors);

/// Reduced: `{u, s, vh}`, descending. Without `vectors`, `u` and `vh` are empty.
std::array<Tensor, 3> singular_factors(const Tensor& a, bool vectors);

}  // namespace spool::kernels

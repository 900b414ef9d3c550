#pragma once

#include <string_view>

#include <spool/tensor/kernels/elements.hpp>

/// Factorisations of `[..., m, n]` float tensors. A matrix that holds a NaN or an infinity never
/// reaches LAPACK, some of whose routines would loop on it: its results are all NaN.
namespace spool::kernels {

Tensor lu_solve(std::string_view op, const Tensor& a, const Tensor& b);
Tensor triangular_solve(const Tensor& a, const Tensor& b, bool upper, bool unit_diagonal);
std::array<Tensor, 2> log_determinant(const Tensor& a);
void check_symmetric(std::string_view op, const Tensor& a);
Tensor cholesky_factor(const Tensor& a);
std::array<Tensor, 2> qr_factors(const Tensor& a);
std::array<Tensor, 2> lu_factors(const Tensor& a);
std::array<Tensor, 4> general_eigen(const Tensor& a, bool vectors);
std::array<Tensor, 2> symmetric_eigen(const Tensor& a, bool vectors);
std::array<Tensor, 3> singular_factors(const Tensor& a, bool vectors);

}  // namespace spool::kernels

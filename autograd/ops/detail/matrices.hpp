#pragma once

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/detail/exact_product.hpp>
#include <spool/tensor/create.hpp>

/// What the ops of `linalg` share.
namespace spool::detail::matrices {

using detail::exact_product;

/// These two check an input, and return it in the dtype to compute in.
inline Tensor as_matrices(std::string_view op, const Tensor& a) {
  require_rank(op, a, 2);
  require_floating(op, a);
  return as_computed(a);
}

inline Tensor as_squares(std::string_view op, const Tensor& input) {
  Tensor a = as_matrices(op, input);
  if (a.size(-1) != a.size(-2)) fail("{}: needs square matrices, not {}", op, a.shape());
  return a;
}

inline Tensor identity_like(const Tensor& a) { return DeviceOf(a).eye(a.size(-1), a.dtype()); }
inline Tensor as_row(const Tensor& vectors) { return unsqueeze(vectors, -2); }
inline Tensor as_column(const Tensor& vectors) { return unsqueeze(vectors, -1); }
inline Tensor as_matrix(const Tensor& scalars) { return as_row(as_column(scalars)); }

/// `a`, with the identity in place of the matrices at which `mask` holds.
inline Tensor identity_where(const Tensor& mask, const Tensor& a) {
  return where(as_matrix(mask), identity_like(a), a);
}

}  // namespace spool::detail::matrices

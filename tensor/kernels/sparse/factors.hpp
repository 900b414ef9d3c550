#pragma once

#include <memory>

#include <spool/tensor/kernels/elements.hpp>

namespace spool::kernels {

/// The factors of a square sparse matrix, in f64. Threads may share them.
class Factorization {
 public:
  virtual ~Factorization() = default;
  /// For `[n, k]`, in its dtype.
  virtual Tensor solve(const Tensor& b, bool is_transposed) const = 0;
};

/// From packed entries in order of row. Throws if the matrix is singular, as far as its dtype can
/// tell. If it holds a NaN or an infinity, every solution is NaN.
std::shared_ptr<const Factorization> factor_sparse(Size order, const Tensor& rows,
                                                   const Tensor& columns, const Tensor& values);

}  // namespace spool::kernels

#pragma once

#include <mutex>
#include <string>

#include <spool/tensor/kernels/matrix.hpp>

namespace spool::kernels {

/// Held around every BLAS and LAPACK call. OpenBLAS is kept to the calling thread, so that spool's
/// pool is the only one at work; its serial build, which is not thread-safe, is also locked.
class BlasCall {
 public:
  BlasCall();

 private:
  std::unique_lock<std::mutex> lock_;
};

std::string blas_description();

/// Whether BLAS can read the operands as they lie.
template <class T>
bool suits_blas(const Product<T>& product);

/// By `gemv` if the result is one row or one column, and otherwise by `gemm`.
template <class T>
void multiply_with_blas(const Product<T>& product);

}  // namespace spool::kernels

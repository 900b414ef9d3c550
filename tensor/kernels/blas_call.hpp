#pragma once

namespace spool::kernels {

/// Held around every BLAS and LAPACK call. OpenBLAS is kept to the calling thread, so that spool's
/// pool is the only one at work, and afterwards has the thread count that the program gave it. Its
/// serial build, which is not thread-safe, is locked.
class BlasCall {
 public:
  BlasCall();
  BlasCall(const BlasCall&) = delete;
  BlasCall& operator=(const BlasCall&) = delete;
  ~BlasCall();

 private:
  int openmp_threads_ = 0;
};

}  // namespace spool::kernels

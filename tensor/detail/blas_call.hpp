#pragma once

#include <mutex>
#include <optional>

namespace spool::detail {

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
  /// Makes sure that OpenBLAS has a buffer free, since it would try forever to map one. It waits
  /// while more calls are running than OpenBLAS has room for.
  struct Buffer {
    Buffer();
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer();
  };

  std::unique_lock<std::mutex> alone_;
  std::optional<Buffer> buffer_;
  int openmp_threads_ = 0;
};

}  // namespace spool::detail

#include <algorithm>

#include <unistd.h>

#include <spool/tensor/kernels/caches.hpp>

namespace spool::kernels {

const Caches& caches() {
  // The C library gives 0 for a size that it does not know, and a virtual machine may give
  // anything.
  constexpr Size kib = 1024;
  static const Caches sizes{
      std::clamp<Size>(sysconf(_SC_LEVEL1_DCACHE_SIZE), 32 * kib, 64 * kib),
      std::clamp<Size>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 * kib, 2048 * kib)};
  return sizes;
}

}  // namespace spool::kernels

#include <fmt/core.h>

#include <spool/tensor/build_info.hpp>
#include <spool/tensor/kernels/blas.hpp>
#include <spool/tensor/kernels/lanes.hpp>
#include <spool/tensor/threads.hpp>

namespace spool {

std::string build_info() {
  return fmt::format("{}; vectors: {}; threads: {}", kernels::blas_description(),
                     xsimd::default_arch::name(), num_threads());
}

}  // namespace spool

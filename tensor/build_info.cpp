#include <fmt/format.h>

#include <spool/tensor/build_info.hpp>
#include <spool/tensor/kernels/products/blas.hpp>
#include <spool/tensor/kernels/simd/lanes.hpp>
#include <spool/tensor/threads.hpp>

namespace spool {

std::string build_info() {
  return fmt::format("{}; vectors: {}, {} floats; threads: {}", kernels::blas_description(),
                     kernels::registers.name, kernels::Lanes<float>::width, num_threads());
}

}  // namespace spool

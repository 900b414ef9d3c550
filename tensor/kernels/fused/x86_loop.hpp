#pragma once

#include <spool/tensor/kernels/fused/generator.hpp>

namespace spool::kernels::fused {

/// For AVX2 if `vector_bytes` is 32, and for AVX-512 if it is 64. Null if the system gives no
/// executable memory.
std::shared_ptr<Generated> x86_loop(const Routine& routine, Size vector_bytes);

}  // namespace spool::kernels::fused

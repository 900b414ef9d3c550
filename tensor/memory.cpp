#include <spool/tensor/backends/gpu/plugins.hpp>
#include <spool/tensor/detail/pool.hpp>
#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/kernels/products/packing.hpp>
#include <spool/tensor/memory.hpp>

namespace spool {

void release_cached_memory() {
  for (auto& plugin : detail::gpu::Plugin::all()) plugin.release_cached_memory();
  kernels::drop_all_packings();
  kernels::run_on_each_thread(detail::pool::release);
}

}  // namespace spool

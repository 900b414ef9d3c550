// A tensor's memory, and its ways in and out.

#include <spool/tensor/backends/gpu/gpu.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/views.hpp>

namespace spool::detail::gpu {
namespace {

struct OnDevice final : Storage {
  OnDevice(Gpu& gpu, std::size_t bytes) : Storage(gpu.device()), block(gpu.allocator(), bytes) {}

  Allocator::Block block;
};

}  // namespace

const Memory& memory_of(const Tensor& x) {
  return static_cast<const OnDevice&>(array_of(x).storage()).block.memory();
}

bool is_packed(const Tensor& x) {
  if (!array_of(x).base || x.numel() <= 1) return true;
  const std::optional<Strides> flat = kernels::restrided(x, {x.numel()});
  return flat && (*flat)[0] == 1;
}

Tensor Gpu::blank(const Shape& shape, DType dtype) {
  if (dtype == DType::f64 && widest_float() != DType::f64)
    fail("{}, {}, has no f64; use f32, or keep this tensor on the cpu", name(), description());
  auto storage = std::make_unique<OnDevice>(*this, shape.numel() * item_size(dtype));
  return TensorAccess::make(make_array_over(std::move(storage), nullptr, shape, dtype));
}

Tensor Gpu::copy_in(const Tensor& x) {
  Tensor result = blank(x.shape(), x.dtype());
  allocator_.with_room([&] { queue_.upload(x, memory_of(result)); });
  return result;
}

Tensor Gpu::copy_out(const Tensor& x) {
  const Tensor source = is_packed(x) ? x : cast(x, x.dtype());
  Tensor result = uninitialized(x.shape(), x.dtype());
  queue_.download(memory_of(source), array_of(source).start(), result);
  faults_.report();
  return result;
}

DeviceStatistics Gpu::statistics() const {
  DeviceStatistics counts = Backend::statistics();
  counts.compilations = queue_.compilations();
  counts.reserved_bytes = static_cast<std::int64_t>(allocator_.reserved_bytes());
  return counts;
}

void Gpu::synchronize() {
  queue_.finish();
  faults_.report();
}

}  // namespace spool::detail::gpu

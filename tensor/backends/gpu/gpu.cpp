// A tensor's memory, and its ways in and out.

#include <spool/tensor/backends/gpu/gpu.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/layout/views.hpp>
#include <spool/tensor/primitives/routing.hpp>

namespace spool::detail::gpu {
namespace {

struct OnDevice final : Storage {
  OnDevice(Gpu& gpu, Faults& its_faults, std::size_t bytes)
      : Storage(gpu.device()), block(gpu.allocator(), bytes), faults(its_faults) {}

  Allocator::Block block;
  Faults& faults;
  Faults::PendingChecks pending_checks = faults.pending_checks();
};

}  // namespace

const Memory& memory_of(const Tensor& x) {
  const auto& storage = static_cast<const OnDevice&>(array_of(x).storage());
  if (storage.pending_checks.checks) storage.faults.share(storage.pending_checks);
  return storage.block.memory();
}

Tensor Gpu::blank(const Shape& shape, DType dtype) {
  if (dtype == DType::f64 && widest_float() != DType::f64)
    fail("{}, {}, has no f64; use f32, or keep this tensor on the cpu", name(), description());
  auto storage = std::make_unique<OnDevice>(*this, faults_, shape.numel() * item_size(dtype));
  return TensorAccess::make(make_array_over(std::move(storage), nullptr, shape, dtype));
}

Tensor Gpu::copy_in(const Tensor& x) {
  Tensor result = blank(x.shape(), x.dtype());
  allocator_.with_room([&] { queue_.upload(x, memory_of(result)); });
  return result;
}

Tensor Gpu::copy_out(const Tensor& x) {
  const Strides strides = array_of(x).strides();
  Size extent = x.numel() == 0 ? 0 : 1;
  for (Size axis = 0; axis < x.rank() && extent > 0; ++axis)
    extent += (x.size(axis) - 1) * strides[axis];
  // Unless it is mostly gaps, a view is packed on the CPU, so that it can be saved from a full
  // device.
  if (extent > 4 * x.numel()) return copy_out(cast(x, x.dtype()));
  const Tensor span = uninitialized({extent}, x.dtype());
  allocator_.with_room([&] { queue_.download(memory_of(x), array_of(x).start(), span); });
  faults_.report();
  return packed(layout::view(span, x.shape(), strides));
}

DeviceStatistics Gpu::statistics() const {
  DeviceStatistics counts = Backend::statistics();
  counts.launches = queue_.launches();
  counts.compilations = queue_.compilations();
  counts.reserved_bytes = static_cast<std::int64_t>(allocator_.reserved_bytes());
  return counts;
}

void Gpu::require_all(const Tensor& holds, const std::string& complaint) {
  faults_.check(cast(holds, DType::i64), {Size{1}, Size{1}}, complaint, "");
}

void Gpu::finish_checks() {
  primitives::within_memory(*this, [&] { allocator_.with_room([&] { faults_.report(); }); });
}

void Gpu::synchronize() {
  primitives::within_memory(*this, [&] {
    allocator_.with_room([&] { queue_.finish(); });
    faults_.report();
  });
}

}  // namespace spool::detail::gpu

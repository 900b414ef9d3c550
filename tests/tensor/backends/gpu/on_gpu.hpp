#pragma once

#include <spool/tensor/backends/gpu/gpu.hpp>

#include "support.hpp"

/// For tests of the device that `SPOOL_DEVICE` names, beside the CPU.
struct OnGpu : OnCpu {
  OnGpu() {
    BOOST_REQUIRE_MESSAGE(chosen != Device::cpu() && chosen != Device::reference(),
                          "set SPOOL_DEVICE to opencl or cuda");
  }

  const detail::gpu::Offer& offer() const {
    return static_cast<detail::gpu::Gpu&>(detail::Backend::of(chosen)).queue().offer();
  }

  /// The same hardware as a device of its own, which claims other limits.
  Device variant(const std::function<void(detail::gpu::Offer&)>& change) const {
    static auto& all = *new std::deque<detail::gpu::Gpu>;
    detail::gpu::Offer changed = offer();
    change(changed);
    return all.emplace_back("variant", changed).device();
  }

  Tensor put(const Tensor& x) const { return to(x, chosen); }
};

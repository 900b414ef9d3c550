#pragma once

#include <spool/tensor/backends/gpu/gpu.hpp>

#include "support.hpp"
#include "watched_driver.hpp"

/// For tests of the device that `SPOOL_DEVICE` names, beside the CPU.
struct OnGpu : OnCpu {
  OnGpu() {
    BOOST_REQUIRE_MESSAGE(chosen != Device::cpu() && chosen != Device::reference(),
                          "set SPOOL_DEVICE to opencl or cuda");
  }

  static gpu::Gpu& backend_of(Device device) {
    return static_cast<gpu::Gpu&>(detail::Backend::of(device));
  }
  const gpu::Offer& offer() const { return backend_of(chosen).queue().offer(); }

  /// The same hardware as a device of its own, which claims other limits.
  Device variant(const std::function<void(gpu::Offer&)>& change) const {
    static auto& all = *new std::deque<gpu::Gpu>;
    gpu::Offer changed = offer();
    change(changed);
    return all.emplace_back("variant", changed).device();
  }

  /// Only one that claims to be a GPU bundles its launches.
  Device watched(bool is_gpu, const Watchers& watchers = {}) const {
    return variant([&](gpu::Offer& limits) {
      limits.is_gpu = is_gpu;
      limits.open = [open = limits.open, watchers] {
        return std::make_unique<WatchedDriver>(open(), watchers);
      };
    });
  }

  /// A GPU that has compiled many bundles is slower to compile more.
  Device unworn() const { return offer().is_gpu ? watched(true) : chosen; }

  Tensor put(const Tensor& x) const { return to(x, chosen); }
};

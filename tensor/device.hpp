#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <spool/tensor/detail/override.hpp>

/// Where tensors live: the CPU, a GPU, or the reference.
namespace spool {

namespace detail {
class Backend;
}

/// What a device has done since the process began. The CPU counts nothing.
struct DeviceStatistics {
  /// A GPU's kernels, or the reference's primitives. An op is one or a few, unless it is fused.
  std::int64_t launches = 0;
  /// Tensors that were copied from the CPU's memory.
  std::int64_t uploads = 0;
  /// Tensors that were copied back to the CPU's memory.
  std::int64_t downloads = 0;
  /// The primitives that it left to the CPU.
  std::int64_t host_fallbacks = 0;
  /// The kernels that were generated and compiled for it.
  std::int64_t compilations = 0;
  /// What spool now holds of a GPU's memory, in tensors or kept for later ones.
  std::int64_t reserved_bytes = 0;
};

/// Where a tensor's elements are, and where ops on it run. To ask for one that is not there is an
/// error.
class Device {
 public:
  /// The tuned kernels.
  static constexpr Device cpu() { return Device(nullptr); }
  /// Plain xtensor in extra precision: slow, and there to check the others against.
  static Device reference();
  /// Of all OpenCL platforms, GPUs first.
  static Device opencl(int index = 0);
  /// An NVIDIA GPU, in the order of `CUDA_VISIBLE_DEVICES`.
  static Device cuda(int index = 0);
  /// A CUDA GPU, or else an OpenCL GPU, or else the CPU.
  static Device best();
  /// As a device prints: `cpu`, `reference`, `cuda:1`. An index of 0 may be left out.
  static Device named(std::string_view name);

  /// As its maker names it.
  std::string description() const;

  /// Lets a CUDA GPU round the factors of f32 products to 11 binary digits, which is much faster.
  void allow_tf32(bool allowed = true) const;
  /// Lets f32 products, convolutions and attention round their factors to bf16, with its 8 binary
  /// digits, and sum in f32. It holds for all threads, on a CPU with AVX512-BF16 or a CUDA GPU.
  void allow_bf16(bool allowed = true) const;

  /// Computes what this thread has put off, and waits until all that the device was given has run.
  /// Throws if any of that had a bad index.
  void synchronize() const;
  /// Its counts so far.
  DeviceStatistics statistics() const;

  /// Whether they are the same device.
  bool operator==(const Device&) const = default;

 private:
  friend class detail::Backend;

  constexpr explicit Device(detail::Backend* backend) : backend_(backend) {}

  detail::Backend* backend_;
};

/// All that this process can use.
std::vector<Device> devices();

/// As `cpu` or `cuda:0`.
std::string to_string(Device device);
/// Prints its name.
std::ostream& operator<<(std::ostream& stream, Device device);

/// Where this thread's new and loaded tensors go: to the device of a living `DefaultDevice`, or
/// else to that which the environment variable `SPOOL_DEVICE` names, or else to the CPU.
Device default_device();

/// Changes this thread's default device while it lives.
class DefaultDevice {
 public:
  explicit DefaultDevice(Device device);
  DefaultDevice(const DefaultDevice&) = delete;
  DefaultDevice& operator=(const DefaultDevice&) = delete;
  ~DefaultDevice();

 private:
  detail::Override<std::optional<Device>> override_;
};

}  // namespace spool

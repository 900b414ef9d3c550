#include <cstdlib>
#include <ostream>

#include <fmt/ranges.h>

#include <spool/tensor/backends/reference/reference.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/naming.hpp>
#include <spool/tensor/detail/text.hpp>

namespace spool {

using detail::Backend;

namespace {

constinit thread_local const Device* guarded_default = nullptr;

Device from_environment() {
  const char* name = std::getenv("SPOOL_DEVICE");
  if (name == nullptr || *name == '\0') return Device::cpu();
  return detail::naming("SPOOL_DEVICE", [&] { return Device::named(name); });
}

}  // namespace

Device Device::reference() {
  // Never destroyed, since tensors in static variables may outlive it.
  static auto* const backend = new detail::reference::Reference;
  return backend->device();
}

Device Device::opencl(int index) { return named(fmt::format("opencl:{}", index)); }

Device Device::cuda(int index) { return named(fmt::format("cuda:{}", index)); }

Device Device::best() { return devices().front(); }

Device Device::named(std::string_view name) {
  std::vector<std::string> names;
  for (const Device device : devices()) {
    const std::string& own = names.emplace_back(to_string(device));
    if (own == name || own == std::string(name) + ":0" || own + ":0" == name) return device;
  }
  detail::fail("there is no device \"{}\"; the devices here are {}", detail::printable(name),
               fmt::join(names, ", "));
}

void Device::synchronize() const {
  if (backend_ != nullptr) backend_->synchronize();
}

DeviceStatistics Device::statistics() const {
  return backend_ == nullptr ? DeviceStatistics{} : backend_->statistics();
}

// The best comes first.
std::vector<Device> devices() { return {Device::cpu(), Device::reference()}; }

std::string to_string(Device device) {
  return device == Device::cpu() ? "cpu" : Backend::of(device).name();
}

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << to_string(device);
}

Device default_device() {
  if (guarded_default != nullptr) return *guarded_default;
  static const Device of_process = from_environment();
  return of_process;
}

DefaultDevice::DefaultDevice(Device device)
    : device_(device), outer_(std::exchange(guarded_default, &device_)) {}

DefaultDevice::~DefaultDevice() { guarded_default = outer_; }

}  // namespace spool

#include <cstdlib>
#include <ostream>

#include <fmt/ranges.h>

#include <spool/tensor/backends/gpu/plugins.hpp>
#include <spool/tensor/backends/reference/reference.hpp>
#include <spool/tensor/detail/allowances.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/rewording.hpp>
#include <spool/tensor/detail/text.hpp>
#include <spool/tensor/primitives/fusion/pending.hpp>

namespace spool {

using detail::Backend;
using detail::gpu::Plugin;

namespace {

constinit thread_local std::optional<Device> guarded_default;
constinit thread_local detail::Override<std::optional<Device>>* latest_device_guard = nullptr;

Device from_environment() {
  const char* name = std::getenv("SPOOL_DEVICE");
  if (name == nullptr || *name == '\0') return Device::cpu();
  return detail::naming("SPOOL_DEVICE", [&] { return Device::named(name); });
}

bool is_named(Device device, std::string_view name) {
  const std::string own = to_string(device);
  return own == name || own == std::string(name) + ":0" || own + ":0" == name;
}

}  // namespace

Device Device::reference() {
  // Never destroyed, since tensors in static variables may outlive it.
  static auto* const backend = new detail::reference::Reference;
  return backend->device();
}

Device Device::opencl(int index) { return named(fmt::format("opencl:{}", index)); }

Device Device::cuda(int index) { return named(fmt::format("cuda:{}", index)); }

Device Device::best() {
  for (Plugin& plugin : Plugin::all()) {
    const auto& found = plugin.devices();
    if (!found.empty() && found[0]->queue().offer().is_gpu) return found[0]->device();
  }
  return cpu();
}

// Only the plug-in that is named gets loaded.
Device Device::named(std::string_view name) {
  for (const Device device : {cpu(), reference()}) {
    if (is_named(device, name)) return device;
  }
  std::string reason;
  for (Plugin& plugin : Plugin::all()) {
    if (name.substr(0, name.find(':')) != plugin.name()) continue;
    for (Backend* backend : plugin.devices()) {
      if (is_named(backend->device(), name)) return backend->device();
    }
    if (!plugin.trouble().empty()) reason = ": " + plugin.trouble();
  }
  detail::fail("there is no device \"{}\"{}. The devices here are {}", detail::printable(name),
               reason, fmt::join(devices(), ", "));
}

std::string Device::description() const {
  return backend_ == nullptr ? "cpu" : backend_->description();
}

void Device::allow_tf32(bool allowed) const {
  detail::Allowances::set(*this, detail::Shortened::tf32, allowed);
}

void Device::allow_bf16(bool allowed) const {
  detail::Allowances::set(*this, detail::Shortened::bf16, allowed);
}

void Device::synchronize() const {
  detail::fusion::compute_all();
  if (backend_ != nullptr) backend_->synchronize();
}

DeviceStatistics Device::statistics() const {
  return backend_ == nullptr ? DeviceStatistics{} : backend_->statistics();
}

std::vector<Device> devices() {
  std::vector<Device> all{Device::cpu(), Device::reference()};
  for (Plugin& plugin : Plugin::all()) {
    for (Backend* backend : plugin.devices()) all.push_back(backend->device());
  }
  return all;
}

std::string to_string(Device device) {
  return device == Device::cpu() ? "cpu" : Backend::of(device).name();
}

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << to_string(device);
}

Device default_device() {
  if (guarded_default) return *guarded_default;
  static const Device of_process = from_environment();
  return of_process;
}

DefaultDevice::DefaultDevice(Device device)
    : override_(guarded_default, latest_device_guard, device) {}

DefaultDevice::~DefaultDevice() = default;

}  // namespace spool

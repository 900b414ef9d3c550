#pragma once

#include <spool/tensor/backends/gpu/gpu.hpp>

namespace spool::detail::gpu {

/// A driver's library, which is loaded when its devices are first asked for.
class Plugin {
 public:
  /// The best comes first.
  static std::span<Plugin> all();

  /// Its devices are `name:0` and so on.
  std::string_view name() const { return name_; }
  const std::vector<Gpu*>& devices();
  /// Why there are none, and what to install.
  const std::string& trouble();

  /// Of those that have been asked for.
  void release_cached_memory();

 private:
  Plugin(std::string_view name, std::string_view packages) : name_(name), packages_(packages) {}

  std::string_view name_, packages_;
  std::mutex loading_;
  std::atomic<bool> is_loaded_ = false;
  /// Never destroyed, since tensors in static variables may outlive them.
  std::vector<Gpu*> devices_;
  std::string trouble_;
};

}  // namespace spool::detail::gpu

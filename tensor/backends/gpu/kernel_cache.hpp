#pragma once

#include <atomic>
#include <unordered_map>

#include <spool/tensor/backends/gpu/driver.hpp>
#include <spool/tensor/backends/gpu/kernel_store.hpp>
#include <spool/tensor/backends/gpu/routine.hpp>
#include <spool/tensor/detail/function_ref.hpp>

namespace spool::detail::gpu {

/// The routines that a device has met, and the kernels that were compiled of them.
class KernelCache {
 public:
  explicit KernelCache(const Offer& offer) : offer_(offer) {}

  std::int64_t compilations() const { return compilations_; }

  struct Compiled : Routine {
    std::unique_ptr<Kernel> alone;
    bool has_launched = false;
  };

  /// `write` is called only for a `key` that is new.
  Compiled& compiled(Driver& driver, std::string_view key, FunctionRef<Routine()> write);
  /// For one that `compiled` gave.
  static Kernel& alone(const Routine& routine) {
    return *static_cast<const Compiled&>(routine).alone;
  }

  /// The kernel of several such. It is null until they have been asked for often enough to be worth
  /// compiling, and for good if the driver refuses it.
  Kernel* ask_for_bundle(Driver& driver, std::span<const Routine* const> routines);
  void give_up_bundle(std::span<const Routine* const> routines);

 private:
  /// Finds a string by a view.
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  template <class Value>
  using ByBytes = std::unordered_map<std::string, Value, Hash, std::equal_to<>>;

  std::unique_ptr<Kernel> compile(Driver& driver, std::span<const Routine* const> routines);

  const Offer& offer_;
  KernelStore store_;
  std::atomic<std::int64_t> compilations_ = 0;
  ByBytes<Compiled> routines_;
  /// These two are by the routines' addresses.
  ByBytes<std::unique_ptr<Kernel>> bundles_;
  ByBytes<Size> requests_;
};

}  // namespace spool::detail::gpu

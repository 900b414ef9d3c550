#pragma once

#include <compare>
#include <cstdint>
#include <utility>

#include <spool/tensor/location.hpp>

namespace spool::detail {

/// Tells modules apart: one has the address of its first field, but seldom its size.
struct Footprint {
  template <class Module>
  static Footprint of(const Module& module) {
    return {reinterpret_cast<std::uintptr_t>(__builtin_addressof(module)), sizeof(Module)};
  }

  auto operator<=>(const Footprint&) const = default;

  std::uintptr_t address;
  std::size_t bytes;
};

/// While it lives, errors and the profiler know that this thread is inside a layer.
struct RunningLayer {
  template <class Module>
  RunningLayer(const Module& layer, Location location)
      : footprint(Footprint::of(layer)), made_at(location), outer(std::exchange(innermost, this)) {}
  RunningLayer(const RunningLayer&) = delete;
  RunningLayer& operator=(const RunningLayer&) = delete;
  ~RunningLayer() { innermost = outer; }

  static constinit thread_local const RunningLayer* innermost;

  Footprint footprint;
  Location made_at;
  /// In a Sequential, which of its layers is running.
  int position = -1;
  const RunningLayer* outer;
};

}  // namespace spool::detail

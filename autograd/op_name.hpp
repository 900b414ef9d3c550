#pragma once

#include <algorithm>
#include <concepts>

#include <spool/tensor/location.hpp>

/// How an op is known in errors and reports.
namespace spool {

/// An op's name, and the place where it was written. It converts from a string.
struct OpName {
  /// Nothing tells a literal from an array that will be reused, so only spool's own are not copied.
  template <std::size_t Length>
  constexpr OpName(const char (&name)[Length], Location place = Location::here())
      : text(name), location(place) {
#ifndef SPOOL_BUILDING_LIBRARY
    if (!std::is_constant_evaluated())
      text = detail::intern({name, std::find(name, name + Length, '\0')});
#endif
  }

  /// A name is copied, once, and kept until the process ends.
  template <std::convertible_to<std::string> Text>
    requires(!std::is_array_v<Text>)
  OpName(const Text& name, Location place = Location::here())
      : text(detail::intern(std::string(name))), location(place) {}

  /// The name, which stays valid until the process ends.
  const char* text;
  /// Of the `record` call.
  Location location;
};

/// As `cube (ops.cpp:12)`.
std::string to_string(const OpName& op);

namespace detail {
/// Whether it is one of spool's own.
bool is_built_in(const OpName& op);
}  // namespace detail

}  // namespace spool

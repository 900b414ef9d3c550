#pragma once

#include <concepts>
#include <string>

namespace spool {

/// A place in the source. Made by a default argument, it is the caller's.
struct Location {
  const char* file = "";
  int line = 0;

  // These builtins are std::source_location, which clang 14 lacks.
  static constexpr Location here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

/// An op's name, and the place where it was written. It converts from a string.
struct OpName {
  template <std::size_t Length>
  constexpr OpName(const char (&literal)[Length], Location place = Location::here())
      : text(literal), location(place) {}

  /// A name made at run time is copied, once, and kept until the process ends.
  template <std::convertible_to<std::string> Text>
    requires(!std::is_array_v<Text>)
  OpName(const Text& name, Location place = Location::here())
      : text(intern(name)), location(place) {}

  const char* text;
  Location location;

 private:
  static const char* intern(const std::string& name);
};

/// As `cube (ops.cpp:12)`.
std::string to_string(const OpName& op);

}  // namespace spool

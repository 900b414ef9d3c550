#pragma once

#include <string>

/// Places in the source, for errors and reports.
namespace spool {

/// A place in the source. Made by a default argument, it is the caller's.
struct Location {
  /// As the compiler was given it. It stays valid until the process ends.
  const char* file = "";
  /// From 1; 0 if there is none.
  int line = 0;

  // These builtins are std::source_location, which clang 14 lacks.
  /// The place of the call or, as a default argument, of the caller's.
  static constexpr Location here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

namespace detail {
/// As `model.cpp:12`.
std::string describe_place(const Location& location);
/// A copy that is made once, and kept until the process ends.
const char* intern(std::string_view text);
}  // namespace detail

}  // namespace spool

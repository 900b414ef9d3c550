#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <spool/tensor/location.hpp>

namespace spool::detail {

/// The calls that a thread was in. It costs little until it is asked for a line.
class CallStack {
 public:
  static CallStack here();

  /// The innermost line of the user's own code, among the calls that `outer` does not share. There
  /// is none in code without debug information.
  std::optional<Location> users_line(const CallStack& outer) const;
  std::optional<Location> users_line() const { return users_line({}); }

 private:
  /// Innermost first.
  std::vector<std::uintptr_t> addresses_;
};

/// Whether a string literal was compiled into the library.
bool is_spools_own(const char* literal);

/// Whether it is a place, and in neither spool nor the standard library.
bool is_users(Location location);

}  // namespace spool::detail

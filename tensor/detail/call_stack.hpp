#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace spool::detail {

/// The calls that a thread was in. It costs little until it is asked for a line.
class CallStack {
 public:
  struct Line {
    std::string file;
    int number;
  };

  static CallStack here();

  /// The innermost line of the user's own code, among the calls that `outer` does not share. There
  /// is none in code without debug information.
  std::optional<Line> users_line(const CallStack& outer) const;

 private:
  /// Innermost first.
  std::vector<std::uintptr_t> addresses_;
};

/// Whether a string literal was compiled into the library.
bool is_spools_own(const char* literal);

}  // namespace spool::detail

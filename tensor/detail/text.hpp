#pragma once

#include <string>
#include <string_view>

#include <fmt/format.h>

namespace spool::detail {

/// A user's or a file's text for one line of a message: control characters become `\x0a` and so on.
inline std::string printable(std::string_view text) {
  std::string line;
  for (const unsigned char c : text) {
    line +=
        c < 0x20 || c == 0x7f ? fmt::format("\\x{:02x}", c) : std::string(1, static_cast<char>(c));
  }
  return line;
}

}  // namespace spool::detail

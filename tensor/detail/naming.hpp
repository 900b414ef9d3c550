#pragma once

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/text.hpp>

namespace spool::detail {

/// Runs `body`, so that whatever it throws is an `Error` that starts with `name`.
decltype(auto) naming(const std::string& name, const auto& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    throw Error(printable(name + ": " + error.what()));
  }
}

}  // namespace spool::detail

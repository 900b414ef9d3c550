#pragma once

#include <spool/tensor/detail/text.hpp>
#include <spool/tensor/error.hpp>

/// For code that catches an error to add what it knows.
namespace spool::detail {

/// One of spool's own errors. If `cause` is an Error, it arose where that did.
Error own_error(const std::string& message, const std::exception* cause = nullptr);

/// Without the places that an Error adds.
const char* message_of(const std::exception& error);

/// For an error from a worker thread: it arose wherever this thread is.
void relocate_here(Error& error);

/// For an error from the constructor of a layer.

/// Runs `body`, so that whatever it throws is an `Error` that starts with `name`.
decltype(auto) naming(const std::string& name, const auto& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    throw own_error(printable(name + ": " + message_of(error)), &error);
  }
}

}  // namespace spool::detail

#pragma once

#include <memory>
#include <optional>
#include <stdexcept>

#include <spool/tensor/location.hpp>

/// What spool throws.
namespace spool {
namespace detail {
struct ErrorAccess;
struct ErrorContext;
}  // namespace detail

/// The base of everything that spool throws. It knows where in your code it arose.
class Error : public std::runtime_error {
 public:
  /// For your own errors, whose `what()` is just the message.
  explicit Error(const std::string& message);
  explicit Error(const char* message) : Error(std::string(message)) {}
  /// Also serves for moves, so that no Error is ever left empty.
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;

  /// The message. In spool's own errors, whichever of the two locations are known follow it.
  const char* what() const noexcept override;
  /// What went wrong, without where.
  const char* message() const noexcept { return runtime_error::what(); }

  /// The innermost line of your code that was running, among those compiled with `-g`. The first
  /// call in a process reads its debug information, which may take a fraction of a second.
  std::optional<Location> location() const;
  /// Where the innermost layer that was running, or being constructed, was made.
  std::optional<Location> layer_location() const;

 private:
  friend struct detail::ErrorAccess;

  std::shared_ptr<detail::ErrorContext> context_;
};

namespace detail {
/// Throws one of spool's own errors.
[[noreturn]] void throw_error(const std::string& message);
}  // namespace detail

}  // namespace spool

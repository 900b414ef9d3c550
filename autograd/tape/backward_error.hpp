#pragma once

#include <exception>

#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/rewording.hpp>

namespace spool::detail {

enum class Rule : std::uint8_t { backward, tangent };

/// A backward function or a tangent rule threw, or returned a tensor that does not fit.
struct BackwardError : Error {
  BackwardError(const OpName& failed, std::int32_t position, const std::string& reason,
                const std::exception* cause = nullptr, Rule its_rule = Rule::backward)
      : Error(own_error(
            fmt::format("the {} of {}{}: {}",
                        its_rule == Rule::backward ? "backward" : "tangent rule", to_string(failed),
                        position < 0 ? "" : fmt::format(" for input {}", position), reason),
            cause)),
        op(failed),
        input(position) {}

  OpName op;
  /// -1 for a joint function.
  std::int32_t input;
};

/// A gradient or a tangent reached a value that was computed off the tape.
struct MissingDerivative : BackwardError {
  using BackwardError::BackwardError;
};

/// Runs one of an op's rules, so that whatever it throws names the op.
void as_rule_of(Entry& op, Rule rule, std::int32_t position, const auto& body) {
  const Setting<Entry*> sweeping(recorder.sweeping, &op);
  try {
    body();
  } catch (const BackwardError&) {
    throw;
  } catch (const std::exception& error) {
    std::throw_with_nested(BackwardError(op.op, position, message_of(error), &error, rule));
  } catch (...) {
    std::throw_with_nested(BackwardError(
        op.op, position, "it threw something that is not a std::exception", nullptr, rule));
  }
}

}  // namespace spool::detail

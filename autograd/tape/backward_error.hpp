#pragma once

#include <spool/autograd/op_name.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/rewording.hpp>

namespace spool::detail {

/// A backward function threw, or returned a gradient that does not fit.
struct BackwardError : Error {
  BackwardError(const OpName& failed, std::int32_t position, const std::string& reason,
                const std::exception* cause = nullptr)
      : Error(own_error(
            fmt::format("the backward of {}{}: {}", to_string(failed),
                        position < 0 ? "" : fmt::format(" for input {}", position), reason),
            cause)),
        op(failed),
        input(position) {}

  OpName op;
  /// -1 for a joint backward function.
  std::int32_t input;
};

/// A gradient reached a value that was computed off the tape.
struct MissingDerivative : BackwardError {
  using BackwardError::BackwardError;
};

}  // namespace spool::detail

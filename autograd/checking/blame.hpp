#pragma once

#include <spool/autograd/checking/problem.hpp>

namespace spool::detail {

struct Finding {
  GradcheckResult::Cause cause;
  OpName op;
  int input;
  /// The lines of the report that explain it.
  std::string explanation;
};

/// Finds the op behind a mismatch, by testing every op's backward against its own value at once.
std::optional<Finding> find_blame(const Problem& problem, const Resolution& resolution,
                                  bool gradient_is_nan, Generator& generator);

}  // namespace spool::detail

#pragma once

#include <spool/autograd/checks/gradcheck/findings.hpp>

namespace spool::detail {

/// Finds the op behind a mismatch, by testing every op's backward against its own value at once.
std::optional<Finding> find_blame(const Problem& problem, const Resolution& resolution,
                                  bool gradient_is_nan, Generator& generator);

}  // namespace spool::detail

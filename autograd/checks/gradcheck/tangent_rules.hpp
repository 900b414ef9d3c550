#pragma once

#include <spool/autograd/checks/gradcheck/findings.hpp>

namespace spool::detail {

/// The first of a user's ops whose tangent rule disagrees with its backward function.
std::optional<Finding> find_wrong_tangent(const Problem& problem, const Trace& run,
                                          double tolerance, Generator& generator);

}  // namespace spool::detail

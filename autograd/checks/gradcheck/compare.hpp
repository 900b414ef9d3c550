#pragma once

#include <spool/autograd/checks/gradcheck/problem.hpp>

namespace spool::detail {

struct Comparison {
  std::optional<GradcheckResult::Mismatch> mismatch;
  /// Which output the mismatch is a derivative of.
  std::string output;
  /// What was compared, for the report.
  std::string method;
  /// There are gradients, but no step could tell any of them from the outputs' rounding.
  bool is_drowned = false;
};

/// Compares the first derivatives of `problem` with central differences.
Comparison compare_derivatives(const Problem& problem, const GradcheckOptions& options,
                               Generator& generator);

}  // namespace spool::detail

#pragma once

#include <spool/autograd/checks/gradcheck/trace.hpp>

/// The causes of a mismatch, each with its words for the report.
namespace spool::detail {

struct Finding {
  GradcheckResult::Cause cause;
  OpName op;
  int input;
  /// The lines of the report that explain it.
  std::string explanation;
};

/// The numbers are the op's change along a random direction. `guilty` is null if no one input is.
Finding wrong_backward(const Call& call, const Edge* guilty, double analytic, double numeric);
Finding cut_at(const Call& call, int input, std::string_view reason);
Finding kink_at(const Call& call, std::string_view reason);
Finding overflow_in(const Call& call);
Finding lost_precision(const Call& call);
Finding rounded_to_16_bits(const OpName& op);
/// `chooser` drops the elements at which `origin` has no finite slope.
Finding unchosen_branch(const OpName& chooser, const OpName& origin);

}  // namespace spool::detail

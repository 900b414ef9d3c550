#pragma once

#include <spool/autograd/checks/gradcheck/problem.hpp>
#include <spool/autograd/checks/tracer.hpp>
#include <spool/autograd/tape/entry.hpp>

namespace spool::detail {

/// One run of a problem, op by op.
struct Trace {
  Tensors leaves;
  Tensor result;
  std::vector<Call> calls;
  /// The ops behind the result that are not among `calls`. Only `trace` looks for them.
  std::vector<Entry*> on_other_threads = {};
};

/// How far a run moves each variable, and each result of each call. A call with a direction returns
/// its first value plus that, whatever it computes, so each op sees only its own inputs move.
struct Directions {
  Tensors variables;
  std::vector<Tensors> calls;
};

Trace trace(const Problem& problem);

/// Throws if the run makes other calls than the `first` one did.
Trace retrace(const Problem& problem, const Trace& first, const Directions& directions,
              double step);

}  // namespace spool::detail

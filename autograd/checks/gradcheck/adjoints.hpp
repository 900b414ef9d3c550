#pragma once

#include <map>

#include <spool/autograd/checks/gradcheck/findings.hpp>

namespace spool::detail {

/// A backward pass over a trace, from a random `dy`, that keeps the gradient of every op's results
/// and goes on past those that are not finite.
class Adjoints {
 public:
  Adjoints(const Problem& problem, const Trace& trace, Generator& generator);

  bool reach(const Call& call) const { return sums_.contains(entry_of(call.entry)); }
  const Tensors& of(const Call& call) const { return sums_.at(entry_of(call.entry)); }

  /// The gradient for each edge; undefined where the backward function throws or omits it.
  Tensors pulled_back(const Call& call, Tensors dys) const;

  /// What the gradients that were not finite show.
  std::optional<Finding> kink, nan_from_zero;

 private:
  void add(Entry& entry, const Tensor& gradient);
  bool is_nan_from_zero(const Call& call, const Tensor& gradient) const;
  std::optional<Finding> explain_nan(const Call& last, const Call& origin) const;

  const Problem& problem_;
  const Trace& trace_;
  std::map<const Entry*, Tensors> sums_;
};

}  // namespace spool::detail

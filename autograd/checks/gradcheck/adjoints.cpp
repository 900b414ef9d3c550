#include <algorithm>

#include <spool/autograd/checks/gradcheck/adjoints.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/tape/sweep.hpp>

namespace spool::detail {

namespace {

/// An infinity from a zero, as in `1 / x`, is a pole.
bool has_overflowed(const Call& call) {
  Tensor is_overflow = isinf(call.values[0]);
  for (const Tensor& input : call.inputs) {
    if (input.defined() && input.shape() == is_overflow.shape())
      is_overflow = is_overflow & isfinite(input) & (input != 0);
  }
  return holds_any(is_overflow);
}

}  // namespace

Adjoints::Adjoints(const Problem& problem, const Trace& trace, Generator& generator)
    : problem_(problem), trace_(trace) {
  if (trace.result.tracked())
    add(*entry_of(trace.result), random_weights(trace.result.shape(), generator));
  const Call *newest_nan = nullptr, *oldest_nan = nullptr;
  for (std::size_t index = trace.calls.size(); index-- > 0;) {
    const Call& call = trace.calls[index];
    if (!reach(call)) continue;
    const Tensors gradients = pulled_back(call, of(call));
    for (std::size_t e = 0; e < gradients.size(); ++e) {
      if (!gradients[e].defined()) continue;
      if (holds_any(!isfinite(gradients[e])) && !kink)
        kink = kink_at(call, "its slope is infinite or NaN here");
      if (is_nan_from_zero(call, gradients[e])) {
        if (newest_nan == nullptr) newest_nan = &call;
        oldest_nan = &call;
      }
      add(call.edges()[e].input(), finite_part(gradients[e]));
    }
  }
  if (newest_nan != nullptr) nan_from_zero = explain_nan(*newest_nan, *oldest_nan);
}

Tensors Adjoints::pulled_back(const Call& call, Tensors dys) const try {
  const auto same_cells = problem_.cells_at(trace_.leaves);
  const Tensors by_input = call.pulled_back(std::move(dys));
  Tensors by_edge;
  for (const Edge& edge : call.edges()) by_edge.push_back(by_input[edge.position]);
  return by_edge;
} catch (const BackwardError&) {
  // The real sweep never came here: only a recorded `detach` leads this way.
  return Tensors(call.edges().size());
}

void Adjoints::add(Entry& entry, const Tensor& gradient) {
  const auto [source, k] = source_of(entry);
  Tensors& sums = sums_[source];
  sums.resize(std::max(sums.size(), k + 1));
  sums[k] = sums[k].defined() ? sums[k] + gradient : gradient;
}

/// Whether the NaNs in a gradient of this call are where its adjoint is zero.
bool Adjoints::is_nan_from_zero(const Call& call, const Tensor& gradient) const {
  const Tensor& adjoint = of(call)[0];
  if (!adjoint.defined() || !holds_any(isnan(gradient))) return false;
  const Tensor is_bad =
      gradient.shape() == adjoint.shape() ? isnan(gradient) : !isfinite(call.values[0]);
  return holds_any(is_bad) && !holds_any(is_bad & (adjoint != 0));
}

/// `last` is just before the op that drops the elements, and `origin` is where the NaN begins.
std::optional<Finding> Adjoints::explain_nan(const Call& last, const Call& origin) const {
  const auto takes_it = [&](const Call& later) {
    return later.entry && std::ranges::any_of(later.inputs, [&](const Tensor& input) {
             return entry_of(input) == entry_of(last.entry);
           });
  };
  const auto taker = std::ranges::find_if(trace_.calls, takes_it);
  if (taker == trace_.calls.end()) return std::nullopt;
  const std::string_view dropper = taker->op.text;
  if (dropper != "where" && has_overflowed(origin)) return overflow_in(origin);
  // The check itself drops an output's infinite elements.
  if (dropper == "output") return std::nullopt;
  return unchosen_branch(taker->op, origin.op);
}

}  // namespace spool::detail

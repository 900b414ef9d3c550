#include <unordered_set>

#include <spool/autograd/checks/gradcheck/tangent_rules.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/tape/backward_error.hpp>
#include <spool/autograd/tape/forward/push.hpp>
#include <spool/tensor/create.hpp>

namespace spool::detail {
namespace {

/// The terms of an inner product, as an f64 vector on the CPU.
Tensor terms_of(const Tensor& weights, const Tensor& x) {
  if (!x.defined()) return zeros({1}, DType::f64);
  return flatten(weights * converted(moved(x, Device::cpu()), DType::f64));
}

/// `<dy, J dx>` by the tangent rule must be `<Jᵀ dy, dx>` by the backward function.
std::optional<Finding> check_tangent_rule(const Call& call, std::size_t k, double tolerance,
                                          Generator& generator) {
  const Edge& edge = call.edges()[k];
  const Entry& input = edge.input();
  const Tensor dx = random_weights(input.shape(), generator);
  Tensors dxs(call.edges().size()), tangents(call.values.size()), dys, by_rule;
  dxs[k] = moved(converted(dx, input.dtype), input.device);
  try {
    const SweepMode mode(false);
    push_forward(*entry_of(call.entry), dxs, tangents);
  } catch (const BackwardError& error) {
    return Finding{GradcheckResult::Cause::wrong_tangent, call.op, edge.position, error.message()};
  }
  for (std::size_t output = 0; const Tensor& y : call.values) {
    const Tensor weights = random_weights(y.shape(), generator);
    dys.push_back(is_floating(y.dtype()) ? weights : Tensor());
    by_rule.push_back(terms_of(weights, tangents[output++]));
  }
  const Tensor forward = cat(by_rule), back = terms_of(dx, call.pulled_back(dys)[edge.position]);
  const double given = sum(forward).item(), wanted = sum(back).item();
  if (!std::isfinite(wanted) ||
      std::abs(given - wanted) <=
          tolerance * (length_of(forward) + length_of(back)) + 1e-14 * length_of(dx))
    return std::nullopt;
  return Finding{GradcheckResult::Cause::wrong_tangent, call.op, edge.position,
                 fmt::format("wrong tangent rule: {}, for its input {}\n"
                             "    along a random direction, that gives {:.6g} but its backward "
                             "gives {:.6g}",
                             to_string(call.op), edge.position, given, wanted)};
}

}  // namespace

std::optional<Finding> find_wrong_tangent(const Problem& problem, const Trace& run,
                                          double tolerance, Generator& generator) {
  const std::vector<Entry*> entries = entries_behind({run.result});
  const std::unordered_set<const Entry*> reached(entries.begin(), entries.end());
  const auto same_cells = problem.cells_at(run.leaves);
  for (const Call& call : run.calls) {
    const Entry* op = entry_of(call.entry);
    if (is_built_in(call.op) || !reached.contains(op)) continue;
    for (std::size_t k = 0; k < call.edges().size(); ++k) {
      if (op->joint ? !op->joint->tangent : !call.edges()[k].closure->has_tangent_rule()) continue;
      if (auto finding = check_tangent_rule(call, k, tolerance, generator)) return finding;
    }
  }
  return std::nullopt;
}

}  // namespace spool::detail

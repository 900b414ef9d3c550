#include <fmt/ranges.h>

#include <spool/autograd/checks/gradcheck/findings.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {

using Cause = GradcheckResult::Cause;

Finding wrong_backward(const Call& call, const Edge* guilty, double analytic, double numeric) {
  // One tensor passed twice cannot be moved in one place only.
  std::vector<int> inputs;
  for (const Edge& edge : call.edges()) {
    if (guilty == nullptr || &edge.input() == &guilty->input()) inputs.push_back(edge.position);
  }
  return {Cause::wrong_backward, call.op, guilty == nullptr ? -1 : guilty->position,
          fmt::format("wrong backward: {}, for its input {}\n"
                      "    along a random direction, its backward gives {:.6g} but its value "
                      "changes by {:.6g}",
                      to_string(call.op), fmt::join(inputs, " or "), analytic, numeric)};
}

Finding cut_at(const Call& call, int input, std::string_view reason) {
  if (!call.inside) return {Cause::cut_graph, call.op, input, fmt::format("cut graph: {}", reason)};
  return {Cause::cut_graph, *call.inside, -1,
          fmt::format("cut graph in the backward of {}, which must use only tracked tensors and "
                      "its y:\n    {}",
                      to_string(*call.inside), reason)};
}

Finding kink_at(const Call& call, std::string_view reason) {
  const OpName op = call.inside.value_or(call.op);
  return {Cause::kink, op, -1,
          fmt::format("kink in {}: {}\n    no op is to blame; check at another point",
                      to_string(op), reason)};
}

Finding overflow_in(const Call& call) {
  return {Cause::unusable_function, call.op, -1,
          fmt::format("{} overflows: its value is infinite here, and so its gradient is NaN\n"
                      "    check at smaller inputs",
                      to_string(call.op))};
}

Finding lost_precision(const Call& call) {
  const OpName op = call.inside.value_or(call.op);
  return {Cause::lost_precision, op, -1,
          fmt::format(
              "precision is lost in {}: it rounds to less than f64, which hides so small a step\n"
              "    pass {{.step = 1e-3}}, or keep the dtype of the input",
              to_string(op))};
}

Finding rounded_to_16_bits(const OpName& op) {
  return {Cause::lost_precision, op, -1,
          fmt::format("precision is lost in {}: it rounds to 16 bits, which no step sees past\n"
                      "    keep the dtype of the input",
                      to_string(op))};
}

Finding unchosen_branch(const OpName& chooser, const OpName& origin) {
  return {
      Cause::unchosen_branch, chooser, -1,
      fmt::format("NaN through the unchosen branch of {}: {} has no finite slope at the elements "
                  "that are dropped,\n"
                  "    and zero times that is NaN; give it a safe input there too, as in\n"
                  "    where(ok, f(where(ok, x, 1)), 0)",
                  chooser.text, origin.text)};
}

}  // namespace spool::detail

#include <spool/autograd/tape/accumulator.hpp>
#include <spool/autograd/tape/backward_error.hpp>
#include <spool/autograd/tape/forward/push.hpp>
#include <spool/autograd/tape/recorded_backward.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {
namespace {

[[gnu::noinline]] void push_joint(Entry& op, std::span<const Tensor> dxs, std::span<Tensor> dys) {
  const Joint& joint = *op.joint;
  if (!joint.tangent) return push_by_transposing(op, dxs, dys);
  Tensors of_inputs;
  for (const Tensor& input : joint.inputs) {
    of_inputs.push_back(
        input.defined() ? DeviceOf(op.device).zeros(input.shape(), widened(input.dtype())) : input);
  }
  for (std::size_t k = 0; k < dxs.size(); ++k) {
    if (dxs[k].defined()) of_inputs[op.edges()[k].position] = dxs[k];
  }
  as_rule_of(op, Rule::tangent, -1, [&] {
    const RecordedBackward watch(op, of_inputs, true);
    const Tensors tangents =
        joint.tangent(of_inputs, creates_graph() ? op.as_outputs(joint.results) : joint.results);
    if (tangents.size() != dys.size())
      fail("it returned {} tangents for {} results", tangents.size(), dys.size());
    for (std::size_t k = 0; k < dys.size(); ++k) {
      const Tensor& y = joint.results[k];
      if (!is_floating(y.dtype())) continue;
      dys[k] = fitted_tangent(creates_graph() ? watch.checked(tangents[k]) : tangents[k], y.shape(),
                              widened(y.dtype()), op.device);
    }
  });
}

[[gnu::noinline]] bool push_recorded(Entry& op, const Edge& edge, const Tensor& dx, const Tensor& y,
                                     Accumulator& total) {
  const RecordedBackward watch(op, {&dx, 1}, edge.has_captures || y.defined());
  return edge.closure->push(dx, y.defined() ? linked(y, op) : y, total);
}

}  // namespace

[[gnu::flatten]] void push_forward(Entry& op, std::span<const Tensor> dxs, std::span<Tensor> dys) {
  if (op.joint) return push_joint(op, dxs, dys);
  const Tensor y = TensorAccess::make(op.result);
  Accumulator total(op, Accumulator::Of::tangents);
  pool::Vector<Tensor> without_rule;
  for (std::size_t k = 0; k < dxs.size(); ++k) {
    if (!dxs[k].defined()) continue;
    const Edge& edge = op.edges()[k];
    as_rule_of(op, Rule::tangent, edge.position, [&] {
      if (creates_graph() ? push_recorded(op, edge, dxs[k], y, total)
                          : edge.closure->push(dxs[k], y, total))
        return;
      without_rule.resize(dxs.size());
      without_rule[k] = dxs[k];
    });
  }
  if (!without_rule.empty()) [[unlikely]] {
    push_by_transposing(op, without_rule, dys);
    if (dys[0].defined()) total.add(std::move(dys[0]));
  }
  dys[0] = std::move(total.total());
}

}  // namespace spool::detail

#include <map>

#include <spool/autograd/checks/tracer.hpp>
#include <spool/autograd/tape/sweep.hpp>

namespace spool::detail {

Tensors Call::pulled_back(Tensors dys) const {
  Entry& own = *entry_of(entry);
  // A backward function takes its result's dtype and device for granted.
  for (std::size_t k = 0; k < dys.size(); ++k) {
    if (dys[k].defined()) dys[k] = converted(moved(dys[k], own.device), widened(values[k].dtype()));
  }
  const SweepMode mode(false);
  std::map<std::int32_t, Accumulator> totals;
  pull_back(own, dys, [&](const Edge& edge) {
    return &totals.try_emplace(edge.position, edge.input()).first->second;
  });
  Tensors gradients(inputs.size());
  for (auto& [position, total] : totals) gradients[position] = total.total();
  return gradients;
}

void Tracer::on_record(const OpName& op, Inputs inputs, std::span<Tensor> values) {
  Call call{op, {}, {values.begin(), values.end()}, std::exchange(remark_, {}), {}};
  for (const Tensor* input : inputs) call.inputs.push_back(*input);
  if (recorder.sweeping != nullptr) call.inside = recorder.sweeping->op;
  latest_ = on_call(std::move(call), values);
}

void Tracer::on_entry(Entry& entry) {
  if (latest_ != nullptr) latest_->entry = Shared<Link>::join(&entry);
}

}  // namespace spool::detail

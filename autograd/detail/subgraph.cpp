#include <map>

#include <spool/autograd/detail/entry.hpp>
#include <spool/autograd/detail/subgraph.hpp>

namespace spool::detail {
namespace {

/// The op of which `entry` is an output, if that has hidden ways.
Entry* op_with_hidden_ways(Entry* entry) {
  if (entry == nullptr || entry->kind != Entry::Kind::output) return nullptr;
  Entry& op = entry->edges()[0].input();
  return op.joint && op.joint->subgraph && op.joint->subgraph->outputs_feed_each_other ? &op
                                                                                       : nullptr;
}

}  // namespace

HiddenWays::HiddenWays(const Tensor& y, TensorList xs) : targets_(xs.begin(), xs.end()) {
  std::map<std::uint64_t, Family> by_number;
  for (const Tensor& x : xs) {
    const Entry* op = op_with_hidden_ways(entry_of(x));
    if (op == nullptr) continue;
    Family& family = by_number[op->number];
    family.subgraph = op->joint->subgraph;
    family.outputs.resize(op->joint->results.size());
    family.outputs[entry_of(x)->edges()[0].position] = x;
  }
  if (by_number.empty()) return;
  for (Entry* entry : entries_behind({y}, by_number.begin()->first)) {
    const Entry* op = op_with_hidden_ways(entry);
    if (op == nullptr || !by_number.contains(op->number)) continue;
    by_number[op->number].outputs[entry->edges()[0].position] =
        targets_.emplace_back(stand_in_for(*entry));
  }
  for (auto& [number, family] : by_number) families_.push_back(std::move(family));
}

void HiddenWays::add_to(Gradients& gradients, bool create_graph) const {
  for (const auto& [subgraph, outputs] : families_) {
    Tensors dys;
    for (const Tensor& output : outputs)
      dys.push_back(gradients.contains(output) ? gradients[output] : Tensor());
    const Tensors totals = subgraph->to_outputs(dys, create_graph);
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k].defined() && totals[k].defined()) gradients.set(outputs[k], totals[k]);
    }
  }
}

}  // namespace spool::detail

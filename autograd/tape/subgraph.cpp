#include <algorithm>
#include <map>

#include <spool/autograd/tape/entry.hpp>
#include <spool/autograd/tape/subgraph.hpp>

namespace spool::detail {
namespace {

/// The op of which `entry` is an output, if that has hidden ways.
Entry* op_with_internal_paths(Entry* entry) {
  if (entry == nullptr || entry->kind != Entry::Kind::output) return nullptr;
  Entry& op = entry->edges()[0].input();
  return op.joint && op.joint->subgraph && op.joint->subgraph->outputs_feed_each_other ? &op
                                                                                       : nullptr;
}

}  // namespace

Interior::Interior(TensorList results, std::uint64_t first)
    : first_(first), is_inside_(next_entry_number() - first) {
  pool::Vector<Entry*> waiting, outside;
  const auto meet = [&](Entry& entry) {
    if (entry.number < first || entry.kind == Entry::Kind::parameter) {
      outside.push_back(&entry);
    } else if (!contains(entry.number)) {
      is_inside_[entry.number - first] = true;
      waiting.push_back(&entry);
    }
  };
  for (const Tensor& result : results) {
    if (result.tracked()) meet(*entry_of(result));
  }
  while (!waiting.empty()) {
    const std::span edges = waiting.back()->edges();
    waiting.pop_back();
    for (const Edge& edge : edges) {
      meet(edge.input());
      if (edge.is_stale) stale_.push_back(edge.target);
    }
  }
  std::ranges::sort(outside, {}, &Entry::number);
  outside.erase(std::ranges::unique(outside).begin(), outside.end());
  sources_.reserve(outside.size());
  for (Entry* entry : outside) sources_.push_back(stand_in_for(*entry));
}

bool Interior::contains(std::uint64_t number) const {
  return number - first_ < is_inside_.size() && is_inside_[number - first_];
}

Tensors Interior::record(const OpName& op, Tensors values, TensorList others,
                         const std::shared_ptr<Subgraph>& subgraph) const {
  Tensors& inputs = subgraph->inputs = sources_;
  for (const Tensor& other : others) {
    const auto is_other = [&](const Tensor& x) { return entry_of(x) == entry_of(other); };
    if (other.tracked() && std::ranges::none_of(inputs, is_other)) inputs.push_back(other);
  }
  values =
      record_joint(op, std::move(values), inputs, {.runs_users_code = true, .subgraph = subgraph});
  if (!values.empty()) mark_stale_sources(values[0], sources_.size(), stale_);
  return values;
}

void mark_stale_sources(const Tensor& result, std::size_t count,
                        std::span<const Entry* const> stale) {
  if (!result.tracked() || entry_of(result)->edges().empty()) return;
  for (Edge& edge : entry_of(result)->edges()[0].input().edges().first(count))
    edge.is_stale = std::ranges::count(stale, edge.target) > 0;
}

InternalPaths::InternalPaths(const Tensor& y, TensorList xs) : targets_(xs.begin(), xs.end()) {
  std::map<std::uint64_t, Family> by_number;
  for (const Tensor& x : xs) {
    const Entry* op = op_with_internal_paths(entry_of(x));
    if (op == nullptr) continue;
    Family& family = by_number[op->number];
    family.subgraph = op->joint->subgraph;
    family.outputs.resize(op->result_count());
    family.outputs[entry_of(x)->edges()[0].position] = x;
  }
  if (by_number.empty()) return;
  for (Entry* entry : entries_behind({y}, by_number.begin()->first)) {
    const Entry* op = op_with_internal_paths(entry);
    if (op == nullptr || !by_number.contains(op->number)) continue;
    by_number[op->number].outputs[entry->edges()[0].position] =
        targets_.emplace_back(stand_in_for(*entry));
  }
  for (auto& [number, family] : by_number) families_.push_back(std::move(family));
}

void InternalPaths::add_to(Gradients& gradients, bool create_graph) const {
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

#include <spool/autograd/profiling/ledger.hpp>

namespace spool::detail::profiling {

void Cost::add_to(Profiler::Row& row) const {
  row.calls += calls;
  (is_backward ? row.backward_seconds : row.forward_seconds) +=
      std::chrono::duration<double>(time).count();
  row.bytes += bytes;
  row.device_seconds += device_seconds;
}

Ledger::Ledger(const Declared& model, const std::filesystem::path& trace) : tree_(model) {
  if (!trace.empty()) trace_.emplace(trace);
  totals_[&tree_.root()] = {};
}

void Ledger::add_forward(const Cost& charge, Inputs inputs) {
  const Node& within = tree_.running();
  if (within.children.empty()) {
    arrive_in(within.parent == nullptr ? within : *within.parent);
    return post(charge, within);
  }
  for (const Tensor* input : inputs) {
    // The owner of a tied parameter may be elsewhere.
    const Node* owner = tree_.owner_of(entry_of(*input));
    if (owner == nullptr || !within.holds(*owner)) continue;
    arrive_in(*owner);
    return post(charge, *owner);
  }
  constexpr std::size_t most_unsettled = 1 << 16;
  if (unsettled_.size() >= most_unsettled) arrive_in(within);
  unsettled_.push_back({charge, &within});
}

void Ledger::note_entry(const Entry& entry) {
  if (!entry.is_op() || tree_.root().children.empty()) return;
  if (recorder.sweeping != nullptr) {
    makers_[&entry] = {entry.number, &maker_of(*recorder.sweeping)};
  } else if (unsettled_.empty()) {
    makers_[&entry] = {entry.number, last_posted_};
  } else {
    unsettled_.back().entry = &entry;
    unsettled_.back().entry_number = entry.number;
  }
}

void Ledger::add_backward(const Cost& charge, const Entry& entry) {
  arrive_in(tree_.root());
  post(charge, maker_of(entry));
}

void Ledger::add_pass(Cost charge) {
  charge.calls = 0;
  if (unsettled_.empty()) return post(charge, *last_posted_);
  unsettled_.push_back({charge, unsettled_.back().within});
}

void Ledger::add_other(const Cost& charge) {
  arrive_in(tree_.root());
  post(charge, tree_.root());
}

std::vector<Profiler::LayerRow> Ledger::layers() const {
  auto totals = totals_;
  for (const Unattributed& op : unsettled_) add(totals, op.charge, *op.within);
  std::vector<Profiler::LayerRow> rows;
  const auto list = [&](const auto& self, const Node& node) -> void {
    if (!totals.contains(&node)) return;
    rows.push_back({node.path, totals[&node]});
    for (const Node* child : node.children) self(self, *child);
  };
  list(list, tree_.root());
  return rows;
}

bool Ledger::finish() {
  arrive_in(tree_.root());
  return !trace_ || trace_->finish();
}

void Ledger::add(Totals& totals, const Cost& charge, const Node& layer) {
  for (const Node* node = &layer; node != nullptr; node = node->parent) charge.add_to(totals[node]);
}

void Ledger::arrive_in(const Node& module) {
  const Node& around = LayerTree::common(*std::exchange(last_module_, &module), module);
  for (const auto& [charge, within, entry, entry_number] : unsettled_) {
    post(charge, within->holds(around) ? around : *within);
    if (entry != nullptr) makers_[entry] = {entry_number, last_posted_};
  }
  unsettled_.clear();
}

void Ledger::post(const Cost& charge, const Node& layer) {
  add(totals_, charge, layer);
  if (trace_) trace_->add(charge.op, charge.is_backward, charge.time, layer);
  last_posted_ = &layer;
}

const LayerTree::Node& Ledger::maker_of(const Entry& entry) const {
  if (const Node* owner = tree_.owner_of(&entry)) return *owner;
  const auto found = makers_.find(&entry);
  return found != makers_.end() && found->second.entry_number == entry.number ? *found->second.layer
                                                                              : tree_.root();
}

}  // namespace spool::detail::profiling

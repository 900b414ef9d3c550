#include <algorithm>
#include <unordered_set>

#include <spool/autograd/detail/entry.hpp>
#include <spool/tensor/detail/beside.hpp>
#include <spool/tensor/primitives/primitives.hpp>

namespace spool::detail {

constinit std::atomic<std::uint64_t> entries_made{0}, entries_discounted{0};

Shape Entry::shape() const {
  Shape shape;
  for (const Size size : sizes()) shape.push_back(size);
  return shape;
}

[[gnu::noinline]] Entry& Entry::attach_batched(Tensor& value, Kind kind, const OpName& op,
                                               std::int32_t edges, std::size_t closure_bytes) {
  const Levels own = levels_of(value);
  const std::size_t room = (closure_bytes + alignof(Level) - 1) / alignof(Level) * alignof(Level) +
                           own.size() * sizeof(Level);
  TensorAccess::set_link(value,
                         make(kind, op, value.shape(), value.dtype(), value.device(), edges, room));
  Entry& entry = *entry_of(value);
  entry.level_count = own.size();
  std::ranges::uninitialized_copy(own,
                                  std::span(const_cast<Level*>(entry.levels().data()), own.size()));
  return entry;
}

Tensors Entry::as_outputs(Tensors values) {
  for (std::int32_t position = 0; Tensor & value : values) {
    if (is_floating(value.dtype()))
      connect(attach(value, Kind::output, op, 1).edges()[0], *this, position);
    ++position;
  }
  return values;
}

std::pair<const Entry*, std::size_t> source_of(Entry& entry) {
  if (entry.kind != Entry::Kind::output) return {&entry, 0};
  return {&entry.edges()[0].input(), entry.edges()[0].position};
}

Tensor placeholder(const Shape& shape, DType dtype) {
  return primitives::expanded(Beside(Device::cpu()).zeros({}, dtype), shape);
}

Tensor stand_in_for(Entry& entry) { return linked(placeholder(entry.shape(), entry.dtype), entry); }

std::uint64_t next_entry_number() { return entries_made.load(std::memory_order_relaxed); }

std::vector<Entry*> entries_behind(TensorList outputs, std::uint64_t first) {
  std::vector<Entry*> entries;
  std::unordered_set<Entry*> seen;
  const auto meet = [&](Entry* entry) {
    if (entry != nullptr && seen.insert(entry).second) entries.push_back(entry);
  };
  for (const Tensor& output : outputs) meet(entry_of(output));
  for (std::size_t next = 0; next < entries.size();) {
    Entry& entry = *entries[next++];
    if (entry.number < first) continue;
    for (const Edge& edge : entry.edges()) meet(&edge.input());
  }
  std::ranges::sort(entries, {}, &Entry::number);
  return entries;
}

}  // namespace spool::detail

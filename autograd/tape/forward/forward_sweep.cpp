#include <algorithm>
#include <ranges>

#include <spool/autograd/tape/forward/forward_sweep.hpp>
#include <spool/autograd/tape/forward/push.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {

ForwardSweep::ForwardSweep(TensorList inputs, Entry& output)
    : slot_count_(static_cast<std::int32_t>(inputs.size())) {
  pool::Vector<std::pair<std::uint64_t, std::int32_t>> input_slots;
  for (std::int32_t slot = 0; const Tensor& input : inputs) {
    if (input.tracked()) input_slots.emplace_back(entry_of(input)->number, slot);
    ++slot;
  }
  if (input_slots.empty()) return;
  std::ranges::sort(input_slots);
  const auto slot_of_input = [&](const Entry& entry) {
    if (entry.number > input_slots.back().first) return none;
    const auto found = std::ranges::lower_bound(input_slots, std::pair(entry.number, none));
    return found->first == entry.number ? found->second : none;
  };
  const std::vector<Entry*> entries =
      entries_behind({stand_in_for(output)}, [&](const Entry& entry) {
        return entry.number < input_slots[0].first || slot_of_input(entry) != none;
      });

  pool::Vector<std::int32_t> slots;
  slots.reserve(entries.size());
  // Of an input of the next entry. Unless entries between them are left out, its number says where.
  const auto slot_of = [&](const Entry& input) {
    const std::uint64_t back = entries[slots.size()]->number - input.number;
    if (back <= slots.size() && entries[slots.size() - back] == &input)
      return slots[slots.size() - back];
    return slots[std::ranges::lower_bound(entries, input.number, {}, &Entry::number) -
                 entries.begin()];
  };
  const auto new_slot = [&](Entry& entry) {
    const std::int32_t own = slot_of_input(entry);
    if (own != none || entry.number < input_slots[0].first) return own;
    if (entry.swept) fail("{} was already swept, and its graph freed", to_string(entry.op));
    const auto has_slot = [&](const Edge& edge) { return slot_of(edge.input()) != none; };
    if (std::ranges::none_of(entry.edges(), has_slot)) return none;
    if (entry.kind == Entry::Kind::output)
      return slot_of(entry.edges()[0].input()) + entry.edges()[0].position;
    for (const Edge& edge : entry.edges()) reads_.push_back({slot_of(edge.input())});
    steps_.push_back({&entry, slot_count_});
    slot_count_ += static_cast<std::int32_t>(entry.result_count());
    return steps_.back().first_slot;
  };
  for (Entry* entry : entries) slots.push_back(new_slot(*entry));
  output_slot_ = slots.back();

  pool::Vector<char> is_read_later(slot_count_);
  for (Read& read : reads_ | std::views::reverse) {
    if (read.slot != none) read.is_last = std::exchange(is_read_later[read.slot], 1) == 0;
  }
}

Tensor ForwardSweep::tangent(TensorList directions, bool create_graph) const {
  const SweepMode mode(create_graph);
  return run<Tensor>(directions, [](Entry& op, std::span<const Tensor> dxs, std::span<Tensor> dys) {
    if (std::ranges::any_of(dxs, &Tensor::defined)) push_forward(op, dxs, dys);
  });
}

}  // namespace spool::detail

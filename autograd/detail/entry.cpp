#include <algorithm>
#include <unordered_set>

#include <spool/autograd/detail/recorder.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/kernels/views.hpp>

namespace spool::detail {

constinit thread_local Recorder recorder;

constinit std::atomic<std::uint64_t> entries_made{0}, entries_discounted{0};

namespace {

/// Entries that lose their last owner while another is being destroyed wait here, so that
/// destruction never recurses, whether through edges or through closures' captures.
constinit thread_local Entry* waiting = nullptr;
constinit thread_local bool destroying = false;

void free_released(Entry* entry) noexcept {
  if (entry->is_op()) {
    ++recorder.freed;
    if (!recorder.reports_freed_later) report_freed();
  }
  pool::deallocate(reinterpret_cast<std::byte*>(entry), entry->bytes);
}

[[gnu::noinline]] void destroy_in_turn(Entry* entry) noexcept {
  entry->next_to_destroy = std::exchange(waiting, entry);
  if (std::exchange(destroying, true)) return;
  while (waiting != nullptr) {
    entry = std::exchange(waiting, waiting->next_to_destroy);
    entry->release();
    free_released(entry);
  }
  destroying = false;
}

}  // namespace

void report_freed() {
  entries_discounted.fetch_add(std::exchange(recorder.freed, 0), std::memory_order_release);
}

Shape Entry::shape() const {
  Shape shape;
  for (const Size size : sizes()) shape.push_back(size);
  return shape;
}

Tensors Entry::as_outputs(Tensors values) {
  for (std::int32_t position = 0; Tensor & value : values) {
    if (is_floating(value.dtype()))
      connect(attach(value, Kind::output, op, 1).edges()[0], *this, position);
    ++position;
  }
  return values;
}

void destroy(Link* link) noexcept {
  auto* entry = static_cast<Entry*>(link);
  // An entry without edges holds nothing else either.
  entry->edge_count == 0 ? free_released(entry) : destroy_in_turn(entry);
}

Tensor placeholder(const Shape& shape, DType dtype) {
  return kernels::expanded(zeros({}, dtype), shape);
}

Tensor stand_in_for(Entry& entry) { return linked(placeholder(entry.shape(), entry.dtype), entry); }

std::uint64_t next_entry_number() { return entries_made.load(std::memory_order_relaxed); }

Size live_entry_count() {
  report_freed();
  const std::uint64_t discounted = entries_discounted.load(std::memory_order_acquire);
  return static_cast<Size>(next_entry_number() - discounted);
}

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

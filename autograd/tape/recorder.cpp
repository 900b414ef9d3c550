#include <spool/autograd/tape/recorder.hpp>

namespace spool::detail {

constinit thread_local Recorder recorder;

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
    entry->tangents.reset();
    free_released(entry);
  }
  destroying = false;
}

}  // namespace

void report_freed() {
  entries_discounted.fetch_add(std::exchange(recorder.freed, 0), std::memory_order_release);
}

void destroy(Link* link) noexcept {
  auto* entry = static_cast<Entry*>(link);
  // An entry without edges holds nothing else but tangents.
  entry->edge_count == 0 && !entry->tangents ? free_released(entry) : destroy_in_turn(entry);
}

Size live_entry_count() {
  report_freed();
  const std::uint64_t discounted = entries_discounted.load(std::memory_order_acquire);
  return static_cast<Size>(next_entry_number() - discounted);
}

}  // namespace spool::detail

#pragma once

#include <spool/autograd/detail/slots.hpp>

namespace spool::detail {

/// The entries that gradients have reached but that are yet to be swept. The sums live here, not in
/// the entries, so that threads can sweep through the same parameters at once.
class Frontier {
 public:
  using Owner = pool::Owner<Slot>;

  Frontier() = default;
  Frontier(const Frontier&) = delete;
  Frontier& operator=(const Frontier&) = delete;
  ~Frontier() {
    while (pop()) {
    }
  }

  /// `stays_whole` says that no sweep, on any thread, is to free the entry's closures.
  Slot& slot_of(Entry& entry, bool stays_whole) {
    if (Slot* slot = table_.find(entry)) return *slot;
    if (stays_whole) prefetch_for(entry);
    return table_.insert(reach(Shared<Link>::join(&entry)));
  }

  /// The same for an edge that is about to be dropped, whose ownership the slot takes over. An
  /// entry that only this edge leads to is never looked up, so it stays out of the table.
  Slot& follow_last_time(Edge& edge) {
    Entry& entry = edge.input();
    const bool is_only_way = entry.has_one_owner();
    if (Slot* slot = is_only_way ? nullptr : table_.find(entry)) return *slot;
    edge.owns_target = false;
    if (is_only_way) prefetch_for(entry);
    Slot& slot = reach(Shared<Link>(&entry));
    return is_only_way ? slot : table_.insert(slot);
  }

  /// The newest entry that is not a leaf, or null.
  Owner pop() {
    Owner slot(heap_.pop());
    if (slot) table_.erase(*slot);
    return slot;
  }

  std::span<const Owner> leaves() const { return leaves_; }

 private:
  /// Its header, and enough of its elements for the processor to go on by itself. A word that is no
  /// array's address is left out, since it would cost a walk through the page tables.
  static void prefetch_array(const Array* array) {
    if (array != nullptr && reinterpret_cast<std::uintptr_t>(array) % alignof(Array) == 0)
      pool::prefetch<6>(array);
  }

  /// Starts to load what sweeping `entry` will read, while the op that reached it is swept. Not
  /// for a shared entry that sweeps free: another thread may be freeing its closures.
  static void prefetch_for(Entry& entry) {
    prefetch_array(entry.result.get());
    for (const Edge& edge : entry.edges()) {
      pool::prefetch(edge.target);
      if (edge.has_captures) prefetch_array(edge.closure->likely_saved());
    }
  }

  Slot& reach(Shared<Link> link) {
    Owner owner = pool::make<Slot>(link);
    Slot& slot = *owner;
    if (slot.entry().is_leaf()) {
      leaves_.push_back(std::move(owner));
    } else {
      heap_.push(owner.release());
    }
    return slot;
  }

  SlotTable table_;
  /// The frontier owns these.
  SlotHeap heap_;
  pool::Vector<Owner> leaves_;
};

}  // namespace spool::detail

#pragma once

#include <spool/autograd/tape/slots.hpp>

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

  Slot& slot_of(Entry& entry) {
    if (Slot* slot = table_.find(entry)) return *slot;
    return table_.insert(reach(Shared<Link>::join(&entry)));
  }

  /// The same for an edge that is about to be dropped, whose ownership the slot takes over. An
  /// entry that only this edge leads to is never looked up, so it stays out of the table.
  Slot& follow_last_time(Edge& edge) {
    Entry& entry = edge.input();
    const bool is_only_way = entry.has_one_owner();
    if (Slot* slot = is_only_way ? nullptr : table_.find(entry)) return *slot;
    edge.owns_target = false;
    // Not those of a shared entry, which another thread's sweep could be dropping.
    if (is_only_way) {
      for (const Edge& next : entry.edges()) pool::prefetch(next.target);
    }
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

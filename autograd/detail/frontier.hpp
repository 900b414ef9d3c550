#pragma once

#include <algorithm>

#include <spool/autograd/detail/accumulator.hpp>

namespace spool::detail {

/// The entries that gradients have reached but that are yet to be swept. The sums live here, not in
/// the entries, so that threads can sweep through the same parameters at once.
class Frontier {
 public:
  struct Slot {
    explicit Slot(Entry& reached) : link(Shared<Link>::join(&reached)), total(reached) {}
    Shared<Link> link;
    Slot* next_in_bucket = nullptr;
    Accumulator total;
    /// Of a joint op.
    pool::Vector<Tensor> output_gradients = {};

    Entry& entry() const { return *entry_of(link); }
  };

  using Owner = pool::Owner<Slot>;

  Frontier() : buckets_(64) {}

  Slot& operator[](Entry& entry) {
    for (Slot* slot = bucket(entry); slot != nullptr; slot = slot->next_in_bucket) {
      if (slot->link.get() == &entry) return *slot;
    }
    return insert(entry);
  }

  /// The newest entry that is not a leaf, or null.
  Owner pop() {
    if (queue_.empty()) return nullptr;
    std::pop_heap(queue_.begin(), queue_.end());
    Owner slot = std::move(queue_.back().slot);
    queue_.pop_back();
    Slot** place = &bucket(slot->entry());
    while (*place != slot.get()) place = &(*place)->next_in_bucket;
    *place = slot->next_in_bucket;
    return slot;
  }

  std::span<const Owner> leaves() const { return leaves_; }

 private:
  struct Waiting {
    std::uint64_t number;
    Owner slot;

    bool operator<(const Waiting& other) const { return number < other.number; }
  };

  Slot*& bucket(const Entry& entry) {
    return buckets_[(entry.number * 0x9e3779b97f4a7c15 >> 32) & (buckets_.size() - 1)];
  }

  void file(Slot& slot) { slot.next_in_bucket = std::exchange(bucket(slot.entry()), &slot); }

  Slot& insert(Entry& entry) {
    if (2 * (queue_.size() + leaves_.size()) >= buckets_.size()) {
      buckets_.assign(4 * buckets_.size(), nullptr);
      for (const Waiting& waiting : queue_) file(*waiting.slot);
      for (const Owner& leaf : leaves_) file(*leaf);
    }
    Owner owner = pool::make<Slot>(entry);
    Slot& slot = *owner;
    if (entry.is_leaf()) {
      leaves_.push_back(std::move(owner));
    } else {
      queue_.push_back({entry.number, std::move(owner)});
      if (queue_.size() > 1) std::push_heap(queue_.begin(), queue_.end());
    }
    file(slot);

    return slot;
  }

  pool::Vector<Slot*> buckets_;
  pool::Vector<Waiting> queue_;
  pool::Vector<Owner> leaves_;
};

}  // namespace spool::detail

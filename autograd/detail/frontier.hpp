#pragma once

#include <spool/autograd/detail/accumulator.hpp>

namespace spool::detail {

/// The entries that gradients have reached but that are yet to be swept. The sums live here, not in
/// the entries, so that threads can sweep through the same parameters at once.
class Frontier {
 public:
  /// A node of both a hash table and a pairing heap. An op's inputs are mostly the next entries to
  /// be swept, and such a heap adds and removes those in a few steps.
  struct Slot {
    explicit Slot(Shared<Link>& reached) : link(std::move(reached)), total(entry()) {}

    Entry& entry() const { return *entry_of(link); }

    Shared<Link> link;
    /// The entry's, kept here so that ordering the slots reads no entry.
    std::uint64_t number = entry().number;
    Accumulator total;
    /// Itself if it is not in the table.
    Slot* next_in_bucket = this;
    Slot* child = nullptr;
    Slot* sibling = nullptr;
  };

  using Owner = pool::Owner<Slot>;

  Frontier() : buckets_(64) {}
  Frontier(const Frontier&) = delete;
  Frontier& operator=(const Frontier&) = delete;
  ~Frontier() {
    while (pop()) {
    }
  }

  Slot& operator[](Entry& entry) {
    Slot* slot = find(entry);
    return slot != nullptr ? *slot : filed(insert(Shared<Link>::join(&entry)));
  }

  /// The same for an edge that is about to be dropped, whose ownership the slot takes over. An
  /// entry that only this edge leads to is never looked up, so it stays out of the table.
  Slot& follow_last_time(Edge& edge) {
    Entry& entry = edge.input();
    const bool is_only_way = entry.has_one_owner();
    if (Slot* slot = is_only_way ? nullptr : find(entry)) return *slot;
    edge.owns_target = false;
    Slot& slot = insert(Shared<Link>(&entry));
    if (!is_only_way) return filed(slot);
    pool::prefetch(entry.result.get());
    for (const Edge& next : entry.edges()) pool::prefetch(next.target);
    return slot;
  }

  /// The newest entry that is not a leaf, or null.
  Owner pop() {
    if (newest_ == nullptr) return nullptr;
    Owner slot(newest_);
    newest_ = merged_siblings(slot->child);
    if (slot->next_in_bucket == slot.get()) return slot;
    Slot** place = &bucket(slot->entry());
    while (*place != slot.get()) place = &(*place)->next_in_bucket;
    *place = slot->next_in_bucket;
    --count_;
    return slot;
  }

  std::span<const Owner> leaves() const { return leaves_; }

 private:
  static Slot* merged(Slot* a, Slot* b) {
    if (a == nullptr) return b;
    if (a->number < b->number) std::swap(a, b);
    b->sibling = std::exchange(a->child, b);
    a->sibling = nullptr;
    return a;
  }

  static Slot* merged_siblings(Slot* first) {
    Slot* pairs = nullptr;
    while (first != nullptr && first->sibling != nullptr) {
      Slot* rest = first->sibling->sibling;
      Slot* pair = merged(first, first->sibling);
      pair->sibling = std::exchange(pairs, pair);
      first = rest;
    }
    while (pairs != nullptr) first = merged(first, std::exchange(pairs, pairs->sibling));
    if (first != nullptr) first->sibling = nullptr;
    return first;
  }

  Slot*& bucket(const Entry& entry) {
    return buckets_[(entry.number * 0x9e3779b97f4a7c15 >> 32) & (capacity_ - 1)];
  }

  void file(Slot& slot) { slot.next_in_bucket = std::exchange(bucket(slot.entry()), &slot); }

  [[gnu::noinline]] void grow() {
    const auto old = std::exchange(buckets_, pool::Vector<Slot*>(4 * capacity_));
    capacity_ *= 4;
    for (Slot* slot : old) {
      while (slot != nullptr) file(*std::exchange(slot, slot->next_in_bucket));
    }
  }

  Slot* find(const Entry& entry) {
    Slot* slot = bucket(entry);
    while (slot != nullptr && slot->link.get() != &entry) slot = slot->next_in_bucket;
    return slot;
  }

  Slot& filed(Slot& slot) {
    if (2 * count_ >= capacity_) grow();
    file(slot);
    ++count_;
    return slot;
  }

  Slot& insert(Shared<Link> link) {
    Owner owner = pool::make<Slot>(link);
    Slot& slot = *owner;
    if (slot.entry().is_leaf()) {
      leaves_.push_back(std::move(owner));
    } else {
      newest_ = merged(newest_, owner.release());
    }
    return slot;
  }

  pool::Vector<Slot*> buckets_;
  std::size_t capacity_ = buckets_.size();
  std::size_t count_ = 0;
  Slot* newest_ = nullptr;
  pool::Vector<Owner> leaves_;
};

}  // namespace spool::detail

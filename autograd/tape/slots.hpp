#pragma once

#include <spool/autograd/tape/accumulator.hpp>

namespace spool::detail {

/// An entry that a sweep has reached, with the sum of its gradients. The two containers below link
/// slots together, and own none.
struct Slot {
  explicit Slot(Shared<Link>& reached) : link(std::move(reached)), total(entry()) {}

  Entry& entry() const { return *entry_of(link); }

  Shared<Link> link;
  /// The entry's, kept here so that ordering the slots reads no entry.
  std::uint64_t number = entry().number;
  Accumulator total;
  /// Itself if it is in no `SlotTable`.
  Slot* next_in_bucket = this;
  Slot* child = nullptr;
  Slot* sibling = nullptr;
};

/// Finds an entry's slot: a hash table.
class SlotTable {
 public:
  Slot* find(const Entry& entry) {
    Slot* slot = bucket(entry.number);
    while (slot != nullptr && slot->link.get() != &entry) slot = slot->next_in_bucket;
    return slot;
  }

  Slot& insert(Slot& slot) {
    if (2 * count_ >= capacity_) grow();
    file(slot);
    ++count_;
    return slot;
  }

  /// It need not be there.
  void erase(const Slot& slot) {
    if (slot.next_in_bucket == &slot) return;
    Slot** place = &bucket(slot.number);
    while (*place != &slot) place = &(*place)->next_in_bucket;
    *place = slot.next_in_bucket;
    --count_;
  }

 private:
  /// Entries that were made together are looked up together, so a run of numbers stays a run.
  Slot*& bucket(std::uint64_t number) {
    const std::uint64_t start_of_run = number / 256 * 0x9e3779b97f4a7c15 >> 32;
    return buckets_[(start_of_run + number) & (capacity_ - 1)];
  }

  void file(Slot& slot) { slot.next_in_bucket = std::exchange(bucket(slot.number), &slot); }

  [[gnu::noinline]] void grow() {
    const auto old = std::exchange(buckets_, pool::Vector<Slot*>(4 * capacity_));
    capacity_ *= 4;
    for (Slot* slot : old) {
      while (slot != nullptr) file(*std::exchange(slot, slot->next_in_bucket));
    }
  }

  std::size_t capacity_ = 64;
  pool::Vector<Slot*> buckets_ = pool::Vector<Slot*>(capacity_);
  std::size_t count_ = 0;
};

/// Gives slots back newest first: a pairing heap. An op's inputs are mostly the next entries to be
/// swept, and such a heap adds and removes those in a few steps.
class SlotHeap {
 public:
  void push(Slot* slot) { newest_ = merged(newest_, slot); }

  /// Null if it is empty.
  Slot* pop() {
    return newest_ == nullptr ? nullptr : std::exchange(newest_, merged_siblings(newest_->child));
  }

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

  Slot* newest_ = nullptr;
};

}  // namespace spool::detail

#pragma once

#include <spool/autograd/detail/closure.hpp>

namespace spool::detail {

/// The memory that sweeping an op is likely to read: its entry, and up to two short tensors. A long
/// tape does not fit the caches, so there each entry holds the working set of an earlier op, for
/// the sweep to load in good time. It is only ever prefetched, so any of it may have been freed.
class WorkingSet {
 public:
  WorkingSet() = default;

  /// An input that has another owner is taken to be saved in a closure. Weights are left out, as
  /// being cached already, and so are tensors off the CPU.
  WorkingSet(const Entry& entry, const Array* saved_result, Inputs inputs) : entry_(&entry) {
    if (saved_result != nullptr) add(*saved_result);
    for (const Tensor* input : inputs) {
      if (parts_.back().lines != 0) break;
      if (input->defined() && !array_of(*input).has_one_owner()) add(array_of(*input));
    }
  }

  [[gnu::always_inline]] void prefetch() const {
    pool::prefetch_far(reinterpret_cast<std::uintptr_t>(entry_), header_bytes);
    for (const Part part : parts_)
      pool::prefetch_far(std::uintptr_t{part.first} * line_bytes, part.lines * line_bytes);
  }

 private:
  static constexpr std::size_t line_bytes = pool::alignment, header_bytes = 4 * line_bytes;

  struct Part {
    std::uint64_t first : 54 = 0, lines : 10 = 0;
  };

  void add(const Array& array) {
    const std::size_t bytes = owner_bytes(array.numel, array.dtype);
    if (bytes > pool::largest_prefetched || array.is_weight() || !array.is_on_cpu()) return;
    add(&array, array.base ? header_bytes : bytes);
    if (array.base && array.contiguous) add(array.data, bytes - sizeof(Array));
  }

  template <class T>
  void add(const T* start, std::size_t bytes) {
    Part& part = parts_[parts_.front().lines == 0 ? 0 : 1];
    if (part.lines == 0)
      part = {reinterpret_cast<std::uintptr_t>(start) / line_bytes,
              (bytes + line_bytes - 1) / line_bytes};
  }

  const Entry* entry_ = nullptr;
  std::array<Part, 2> parts_{};
};

static_assert(sizeof(WorkingSet) % alignof(Closure) == 0 &&
              alignof(WorkingSet) <= alignof(Closure));

/// Those of the ops that a thread recorded last.
class RecentWorkingSets {
 public:
  /// Returns the oldest.
  WorkingSet replace_oldest(const WorkingSet& newest) {
    WorkingSet& oldest = ring_[oldest_];
    if (++oldest_ == ring_.size()) oldest_ = 0;
    return std::exchange(oldest, newest);
  }

 private:
  std::array<WorkingSet, 12> ring_{};
  std::size_t oldest_ = 0;
};

}  // namespace spool::detail

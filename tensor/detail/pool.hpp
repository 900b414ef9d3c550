#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

/// Memory for tensors, tape entries and scratch space. Each thread keeps the blocks that it frees
/// for its next step, so a steady training loop never calls `malloc`.
namespace spool::detail::pool {

inline constexpr std::size_t alignment = 64;

/// Size classes go in steps of `alignment` up to 1 KiB, and then four to each doubling.
inline constexpr std::size_t small_classes = 16, class_count = 136;

/// Starts to load the headers of a block, at any address. g++ drops a call of a function that only
/// prefetches, so this one is inlined by force.
template <class T>
[[gnu::always_inline]] inline void prefetch(const T* block) {
  const auto start = reinterpret_cast<std::uintptr_t>(block);
  for (std::size_t line = 0; line < 3; ++line)
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const char*>(start + line * alignment));
}

/// The free blocks of one size, the last freed first.
struct FreeList {
  struct Block {
    Block* next;
    /// Only to prefetch. An op often takes two blocks of one size at once.
    Block* after_next;
  };

  bool empty() const { return top == nullptr; }

  Block* top = nullptr;
};

/// A thread's free blocks. It has no destructor, so it works while the thread's other objects are
/// destroyed.
struct Cache {
  /// Those of the larger classes are in the thread's `FreeLists`.
  std::array<FreeList, small_classes> lists{};
  /// How many more bytes it may keep.
  std::size_t room = 0;
  /// All the bytes that the thread has ever asked for.
  std::size_t requested = 0;

  std::byte* pop(FreeList& list, std::size_t bytes) {
    FreeList::Block* block = list.top;
    list.top = block->next;
    room += bytes;
    prefetch(block->after_next);
    return reinterpret_cast<std::byte*>(block);
  }

  void push(FreeList& list, std::size_t bytes, std::byte* block) {
    auto* freed = new (block) FreeList::Block;
    freed->next = list.top;
    freed->after_next = list.empty() ? nullptr : list.top->next;
    list.top = freed;
    room -= bytes;
  }
};

extern constinit thread_local Cache cache;

std::byte* allocate_any(std::size_t bytes);
void deallocate_any(std::byte* block, std::size_t bytes) noexcept;

/// Gives this thread's free blocks back to the system.
void release();

/// Throws the error for a request that the system has refused.
[[noreturn]] void refuse(std::size_t bytes, const char* purpose);

/// Throws that at once for a job that would take more than all the memory, a piece at a time.
void require_room(double bytes, const char* purpose);

/// Throws `Error` if there is not that much memory.
[[gnu::always_inline]] inline std::byte* allocate(std::size_t bytes) {
  const std::size_t size_class = (bytes - 1) / alignment;
  cache.requested += bytes;
  if (size_class >= small_classes || cache.lists[size_class].empty()) [[unlikely]]
    return allocate_any(bytes);
  return cache.pop(cache.lists[size_class], (size_class + 1) * alignment);
}

/// Any thread may free a block, at any time up to the end of the process.
[[gnu::always_inline]] inline void deallocate(std::byte* block, std::size_t bytes) noexcept {
  const std::size_t size_class = (bytes - 1) / alignment, whole = (size_class + 1) * alignment;
  if (size_class >= small_classes || cache.room < whole) [[unlikely]]
    return deallocate_any(block, bytes);
  cache.push(cache.lists[size_class], whole, block);
}

template <class T>
struct Allocator {
  using value_type = T;

  Allocator() = default;
  template <class Other>
  Allocator(const Allocator<Other>& /*other*/) {}

  // NOLINTBEGIN(bugprone-sizeof-expression): T may well be a pointer.
  T* allocate(std::size_t count) { return reinterpret_cast<T*>(pool::allocate(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) noexcept {
    pool::deallocate(reinterpret_cast<std::byte*>(block), count * sizeof(T));
  }
  // NOLINTEND(bugprone-sizeof-expression)

  bool operator==(const Allocator&) const = default;
};

struct Deleter {
  template <class T>
  void operator()(T* object) const {
    object->~T();
    Allocator<T>().deallocate(object, 1);
  }
};

template <class T>
using Owner = std::unique_ptr<T, Deleter>;

/// `T`'s constructor must not throw.
template <class T, class... Arguments>
Owner<T> make(Arguments&... arguments) {
  return Owner<T>(new (Allocator<T>().allocate(1)) T(arguments...));
}

template <class T>
using Vector = std::vector<T, Allocator<T>>;

}  // namespace spool::detail::pool

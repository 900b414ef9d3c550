#pragma once

#include <cstddef>
#include <memory>
#include <vector>

/// Memory for tensors, tape entries and scratch space. Each thread keeps the blocks that it frees
/// for its next step, so a steady training loop never calls `malloc`.
namespace spool::detail::pool {

inline constexpr std::size_t alignment = 64;

/// Throws `Error` if there is not that much memory.
std::byte* allocate(std::size_t bytes);

/// Any thread may free a block, at any time up to the end of the process.
void deallocate(std::byte* block, std::size_t bytes) noexcept;

/// All the bytes that this thread has ever asked for.
std::size_t bytes_requested();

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

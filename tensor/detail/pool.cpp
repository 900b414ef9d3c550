#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include <unistd.h>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/pool.hpp>

namespace spool::detail::pool {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;
#ifdef SPOOL_NO_POOLS
constexpr std::size_t largest_pooled = 0;
#else
constexpr std::size_t largest_pooled = 64 * mebibyte;
#endif
/// A thread never keeps more than this.
constexpr std::size_t most_kept = 1024 * mebibyte;
/// A thread holds at most this, plus twice what it has ever used at once. Changing shapes would
/// otherwise leave every size class at its own peak.
constexpr std::size_t slack = 16 * mebibyte;

// Size classes go in steps of 64 bytes up to 1 KiB, and then four to each doubling.
constexpr std::size_t class_count = 80;

constexpr std::size_t class_of(std::size_t bytes) {
  const std::size_t last = bytes - 1;
  if (last < 1024) return last / 64;
  const std::size_t shift = std::bit_width(last) - 3;
  return 4 * shift - 20 + (last >> shift);
}

constexpr std::size_t bytes_of(std::size_t size_class) {
  if (size_class < 16) return 64 * (size_class + 1);
  return (5 + size_class % 4) << (size_class / 4 + 4);
}

static_assert(class_of(64 * mebibyte) == class_count - 1);
static_assert(bytes_of(class_of(1025)) == 1280 && bytes_of(class_count - 1) == 64 * mebibyte);

struct FreeBlock {
  FreeBlock* next;
};

/// Has no destructor, so that it still works while the thread's other objects are destroyed.
struct Cache {
  std::array<FreeBlock*, class_count> lists{};
  std::size_t kept = 0;
  /// What the thread has taken from the system. One that only frees others' tensors keeps none.
  std::size_t allowance = 0;
  std::size_t most_used = 0;
  std::size_t requested = 0;
  bool closed = false;

  std::byte* pop(std::size_t size_class) {
    FreeBlock* block = lists[size_class];
    lists[size_class] = block->next;
    kept -= bytes_of(size_class);
    return reinterpret_cast<std::byte*>(block);
  }

  void shrink_to(std::size_t bytes) {
    const std::size_t before = kept;
    for (std::size_t size_class = class_count; size_class-- > 0;) {
      while (kept > bytes && lists[size_class] != nullptr) std::free(pop(size_class));
    }
    allowance -= before - kept;
  }
};

constinit thread_local Cache cache;

struct CacheCloser {
  ~CacheCloser() {
    cache.shrink_to(0);
    cache.allowance = 0;
    cache.closed = true;
  }
};

std::byte* from_system(std::size_t bytes) {
  // The kernel may promise more than it has, and kill the process when the pages are touched.
  static const auto installed =
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  void* block = nullptr;
  if (bytes > installed || posix_memalign(&block, alignment, bytes) != 0) {
    fail("cannot allocate {} MiB; this machine has {} MiB", bytes / mebibyte, installed / mebibyte);
  }
  return static_cast<std::byte*>(block);
}

[[gnu::noinline]] std::byte* grow(std::size_t bytes) {
  if (!cache.closed) {
    thread_local const CacheCloser closer;
    const std::size_t used = cache.allowance - cache.kept + bytes;
    cache.most_used = std::max(cache.most_used, used);
    cache.shrink_to(slack + 2 * cache.most_used - used);
    cache.allowance = std::min(cache.allowance + bytes, most_kept);
  }
  return from_system(bytes);
}

bool is_pooled(std::size_t bytes) { return bytes != 0 && bytes <= largest_pooled; }

}  // namespace

std::byte* allocate(std::size_t bytes) {
  cache.requested += bytes;
  if (!is_pooled(bytes)) return from_system(bytes);
  const std::size_t size_class = class_of(bytes);
  return cache.lists[size_class] != nullptr ? cache.pop(size_class) : grow(bytes_of(size_class));
}

void deallocate(std::byte* block, std::size_t bytes) noexcept {
  if (is_pooled(bytes)) {
    const std::size_t size_class = class_of(bytes);
    const std::size_t kept = cache.kept + bytes_of(size_class);
    if (kept <= cache.allowance) {
      cache.lists[size_class] = new (block) FreeBlock{cache.lists[size_class]};
      cache.kept = kept;
      return;
    }
  }
  std::free(block);
}

std::size_t bytes_requested() { return cache.requested; }

}  // namespace spool::detail::pool

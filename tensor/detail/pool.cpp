#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <mutex>

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/pool.hpp>
#include <spool/tensor/detail/resources.hpp>

namespace spool::detail::pool {

constinit thread_local Cache cache;

namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;
#ifdef SPOOL_NO_POOLS
constexpr std::size_t largest_pooled = 0;
#else
constexpr std::size_t largest_pooled = mebibyte * mebibyte;
#endif
/// What a thread may hold beyond the most that it has used at once.
constexpr std::size_t slack = 16 * mebibyte;

constexpr std::size_t class_of(std::size_t bytes) {
  const std::size_t last = bytes - 1;
  if (last < small_classes * alignment) return last / alignment;
  const std::size_t shift = std::bit_width(last) - 3;
  return 4 * shift - 20 + (last >> shift);
}

constexpr std::size_t bytes_of(std::size_t size_class) {
  if (size_class < small_classes) return alignment * (size_class + 1);
  return (5 + size_class % 4) << (size_class / 4 + 4);
}

static_assert(class_of(mebibyte * mebibyte) == class_count - 1);
static_assert(bytes_of(class_of(1025)) == 1280 && bytes_of(class_count - 1) == mebibyte * mebibyte);

std::size_t installed() {
  static const std::size_t bytes = usable_memory();
  return bytes;
}

bool is_pooled(std::size_t bytes) {
  return bytes != 0 && bytes <= largest_pooled && (bytes <= slack || bytes <= installed() / 4);
}

std::byte* from_system(std::size_t bytes, std::size_t boundary = alignment) {
  // A few huge pages are quicker to fault in, and to stream through, than thousands of small ones.
  constexpr std::size_t huge_page = 2 * mebibyte;
  const bool is_huge = bytes >= 2 * huge_page;
  void* block = nullptr;
  const auto obtain = [&] {
    return posix_memalign(&block, is_huge ? huge_page : boundary, bytes) == 0;
  };
  // The kernel may promise more than it has, and kill the process when the pages are touched.
  if (bytes > installed() || !obtain()) {
    release();
    if (bytes > installed() || !obtain()) refuse(bytes, "");
  }
  if (is_huge) madvise(block, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(block);
}

/// Small blocks are cut from slabs, so that a long tape lies in order, without gaps, and the
/// processor can read ahead. A slab is freed when no cache and no user has any of its blocks.
struct Slab {
  static constexpr std::size_t bytes = 16 * 1024;

  /// The gap after it leaves the system room for its own header, so that slabs can follow on.
  static constexpr std::size_t used_bytes = bytes - alignment;

  static bool holds(std::size_t size_class) { return size_class < small_classes; }
  static std::size_t capacity(std::size_t size_class) {
    return (used_bytes - alignment) / bytes_of(size_class);
  }

  std::atomic<std::size_t> blocks_out;
};

void to_system(std::byte* block, std::size_t size_class) {
  if (!Slab::holds(size_class)) return std::free(block);
  auto* slab =
      reinterpret_cast<Slab*>(block - reinterpret_cast<std::uintptr_t>(block) % Slab::bytes);
  if (slab->blocks_out.fetch_sub(1, std::memory_order_acq_rel) == 1) std::free(slab);
}

/// What a thread keeps for each size class. It is on the heap, since `dlopen` refuses a library
/// whose fast thread-local variables take much more than a kilobyte.
struct FreeLists {
  std::array<FreeList, class_count - small_classes> large_lists{};
  std::array<std::uint32_t, class_count> given_up{};
};

/// For the threads that keep nothing, so it is never written.
constinit FreeLists no_free_lists;
constinit thread_local FreeLists* free_lists = &no_free_lists;

FreeList& list_of(std::size_t size_class) {
  return size_class < small_classes ? cache.lists[size_class]
                                    : free_lists->large_lists[size_class - small_classes];
}

/// How much a thread's cache may keep. Before it takes new memory, it gives up what would carry it
/// past its peak, which changing shapes would otherwise do for every size class. If it then needs
/// such blocks again, it learns to hold that much more, up to twice the peak.
struct Budget {
  /// What the thread has taken from the system. One that only frees others' tensors keeps none.
  std::size_t allowance = 0;
  std::size_t most_used = 0;
  std::size_t missed = 0;
  bool closed = false;

  std::size_t kept() const { return allowance - cache.room; }

  void set_allowance(std::size_t bytes) {
    cache.room = bytes - kept();
    allowance = bytes;
  }

  void shrink_to(std::size_t bytes) {
    const std::size_t before = kept();
    for (std::size_t size_class = class_count; size_class-- > 0;) {
      FreeList& list = list_of(size_class);
      for (; kept() > bytes && !list.empty(); ++free_lists->given_up[size_class])
        to_system(cache.pop(list, bytes_of(size_class)), size_class);
    }
    set_allowance(allowance - (before - kept()));
  }

  void grow_by(std::size_t bytes, std::size_t size_class) {
    if (std::uint32_t& given_up = free_lists->given_up[size_class]; given_up > 0) {
      --given_up;
      missed += bytes;
    }
    const std::size_t used = cache.room + bytes;
    most_used = std::max(most_used, used);
    shrink_to(slack + most_used + std::min(missed, most_used) - used);
    set_allowance(std::min(allowance + bytes, installed() / 2));
  }
};

constinit thread_local Budget budget;

/// The free small blocks of threads that have ended. Otherwise each short thread would start slabs
/// of its own, which any one of its results would then keep whole.
class OrphanedBlocks {
 public:
  void take_all_from_thread() {
    const std::scoped_lock lock(mutex_);
    for (std::size_t size_class = 0; size_class < small_classes; ++size_class) {
      const std::size_t bytes = bytes_of(size_class);
      for (FreeList& own = cache.lists[size_class]; !own.empty() && blocks_.room >= bytes;)
        blocks_.push(blocks_.lists[size_class], bytes, cache.pop(own, bytes));
    }
  }

  /// Moves up to `count` blocks to this thread, and returns one more; or null if there are none.
  std::byte* give(std::size_t size_class, std::size_t count) {
    const std::scoped_lock lock(mutex_);
    const std::size_t bytes = bytes_of(size_class);
    FreeList& list = blocks_.lists[size_class];
    if (list.empty()) return nullptr;
    std::byte* first = blocks_.pop(list, bytes);
    for (; count > 0 && !list.empty(); --count) deallocate_any(blocks_.pop(list, bytes), bytes);
    return first;
  }

  void release() {
    const std::scoped_lock lock(mutex_);
    for (std::size_t size_class = 0; size_class < small_classes; ++size_class) {
      for (FreeList& list = blocks_.lists[size_class]; !list.empty();)
        to_system(blocks_.pop(list, bytes_of(size_class)), size_class);
    }
  }

 private:
  std::mutex mutex_;
  Cache blocks_{.room = slack};
};

constinit OrphanedBlocks orphans;

/// Lets its thread keep blocks, until that ends.
class OpenCache {
 public:
  OpenCache() { free_lists = own_.get(); }
  ~OpenCache() {
    orphans.take_all_from_thread();
    budget.shrink_to(0);
    budget.set_allowance(0);
    budget.closed = true;
    free_lists = &no_free_lists;
  }

 private:
  std::unique_ptr<FreeLists> own_ = std::make_unique<FreeLists>();
};

}  // namespace

void release() {
  budget.shrink_to(0);
  budget = {.allowance = budget.allowance, .most_used = budget.allowance, .closed = budget.closed};
  if (free_lists != &no_free_lists) free_lists->given_up = {};
  orphans.release();
  malloc_trim(0);
}

void refuse(std::size_t bytes, const char* purpose) {
  std::string limit = fmt::format("this machine or container has {} MiB", installed() / mebibyte);
  for (const auto& [resource, flag] : {std::pair(RLIMIT_DATA, 'd'), std::pair(RLIMIT_AS, 'v')}) {
    if (rlimit own{}; getrlimit(resource, &own) == 0 && own.rlim_cur != RLIM_INFINITY)
      limit = fmt::format("the process has a limit of {} MiB (ulimit -{})", own.rlim_cur / mebibyte,
                          flag);
  }
  fail("cannot allocate {} MiB{}; {}", bytes / mebibyte, purpose, limit);
}

void require_room(double bytes, const char* purpose) {
  if (bytes > static_cast<double>(installed()))
    refuse(static_cast<std::size_t>(std::min(bytes, 0x1p63)), purpose);
}

std::byte* allocate_any(std::size_t bytes) {
  if (!is_pooled(bytes)) return from_system(bytes);
  const std::size_t size_class = class_of(bytes), whole = bytes_of(size_class);
  if (FreeList& list = list_of(size_class); !list.empty()) return cache.pop(list, whole);
  const std::size_t count = Slab::holds(size_class) ? Slab::capacity(size_class) : 1;
  if (!budget.closed) {
    thread_local const OpenCache open;
    budget.grow_by(count * whole, size_class);
  }
  if (!Slab::holds(size_class)) return from_system(whole);
  if (std::byte* block = orphans.give(size_class, count - 1)) return block;
  // NOLINTNEXTLINE(readability-suspicious-call-argument)
  std::byte* slab = from_system(Slab::used_bytes, Slab::bytes);
  new (slab) Slab{count};
  for (std::size_t i = count; --i > 0;) deallocate_any(slab + alignment + i * whole, whole);
  return slab + alignment;
}

void deallocate_any(std::byte* block, std::size_t bytes) noexcept {
  if (!is_pooled(bytes)) return std::free(block);
  const std::size_t size_class = class_of(bytes), whole = bytes_of(size_class);
  if (whole > cache.room) return to_system(block, size_class);
  cache.push(list_of(size_class), whole, block);
}

}  // namespace spool::detail::pool

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <sys/mman.h>

#include <spool/tensor/detail/blas_call.hpp>
#include <spool/tensor/detail/pool.hpp>

extern "C" {
int openblas_get_parallel();
char* openblas_get_config();
int openblas_get_num_threads();
void openblas_set_num_threads(int count);
void* blas_memory_alloc(int position);
void blas_memory_free(void* buffer);
// These are there if OpenBLAS's OpenMP build has brought them.
[[gnu::weak]] int omp_get_max_threads();
[[gnu::weak]] void omp_set_num_threads(int count);
}

namespace spool::detail {
namespace {

/// What `openblas_get_parallel` returns.
// NOLINTNEXTLINE(performance-enum-size)
enum class Threading : int { serial, pthreads, openmp };

Threading threading() {
  const Threading build{openblas_get_parallel()};
  // An OpenMP that is hidden inside OpenBLAS is not the program's, and is set through OpenBLAS.
  return build == Threading::openmp && omp_set_num_threads == nullptr ? Threading::pthreads : build;
}

constinit std::mutex library;

// The pthreads build has one count for the process, which the last call to end puts back.
constinit int calls_running = 0;
constinit int programs_count = 1;

/// A little more than the buffer that OpenBLAS maps for each call that runs at once.
constexpr std::size_t buffer_bytes = std::size_t{130} << 20;

bool has_room_for_buffer() {
  auto* room =
      mmap(nullptr, buffer_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return room != MAP_FAILED && munmap(room, buffer_bytes) == 0;
}

/// OpenBLAS has two buffers for each thread that it was built for, and at least 50. Past those it
/// corrupts its table. Its own threads may hold one each, and a `Buffer` holds up to two for each
/// call.
int most_calls() {
  constexpr std::string_view key = "MAX_THREADS=";
  const std::string config = openblas_get_config();
  const std::size_t at = config.find(key);
  const int threads = at == std::string::npos ? 25 : std::stoi(config.substr(at + key.size()));
  return (std::max(50, 2 * threads) - threads - 1) / 2;
}

std::condition_variable& buffer_freed() {
  static auto& signal = *new std::condition_variable;
  return signal;
}

constinit std::mutex buffers;
constinit int buffers_mapped = 0, buffers_claimed = 0;

}  // namespace

BlasCall::Buffer::Buffer() {
  static const int most = most_calls();
  std::unique_lock lock(buffers);
  buffer_freed().wait(lock, [] { return buffers_claimed < most; });
  if (buffers_claimed == buffers_mapped) {
    // Holding that many at once makes it map a new one, which it then keeps.
    std::vector<std::unique_ptr<void, decltype(&blas_memory_free)>> held;
    while (std::ssize(held) <= buffers_mapped) {
      if (!has_room_for_buffer()) detail::pool::release();
      if (!has_room_for_buffer()) detail::pool::refuse(buffer_bytes, " for OpenBLAS");
      held.emplace_back(blas_memory_alloc(0), blas_memory_free);
    }
    ++buffers_mapped;
  }
  ++buffers_claimed;
}

BlasCall::Buffer::~Buffer() {
  const std::scoped_lock lock(buffers);
  --buffers_claimed;
  buffer_freed().notify_one();
}

BlasCall::BlasCall() {
  if (threading() == Threading::serial) alone_ = std::unique_lock(library);
  buffer_.emplace();
  switch (threading()) {
    case Threading::serial: break;
    case Threading::pthreads:
      if (const std::scoped_lock lock(library); calls_running++ == 0) {
        programs_count = openblas_get_num_threads();
        openblas_set_num_threads(1);
      }
      break;
    case Threading::openmp:
      // That build follows the calling thread's own OpenMP setting.
      openmp_threads_ = omp_get_max_threads();
      omp_set_num_threads(1);
  }
}

BlasCall::~BlasCall() {
  switch (threading()) {
    case Threading::serial: break;
    case Threading::pthreads:
      if (const std::scoped_lock lock(library); --calls_running == 0)
        openblas_set_num_threads(programs_count);
      break;
    case Threading::openmp: omp_set_num_threads(openmp_threads_);
  }
}

}  // namespace spool::detail

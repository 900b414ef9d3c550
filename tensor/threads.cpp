#include <algorithm>
#include <atomic>
#include <cstdlib>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/resources.hpp>
#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/threads.hpp>

namespace spool {
namespace {

int initial_thread_count() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const long asked = setting == nullptr ? 0 : std::strtol(setting, nullptr, 10);
  return static_cast<int>(
      std::min<long>(asked > 0 ? asked : detail::usable_processors(), kernels::max_threads));
}

std::atomic<int>& thread_count() {
  static std::atomic<int> count{initial_thread_count()};
  return count;
}

}  // namespace

int num_threads() { return thread_count().load(std::memory_order_relaxed); }

void set_num_threads(int count) {
  if (count < 1 || count > kernels::max_threads) {
    detail::fail("set_num_threads: {} is outside [1, {}]", count, kernels::max_threads);
  }
  thread_count() = count;
}

}  // namespace spool

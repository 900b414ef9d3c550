#include <algorithm>
#include <atomic>
#include <cstdlib>

#include <sched.h>

#include <spool/tensor/detail/cpu_quota.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/threads.hpp>

namespace spool {
namespace {

int initial_thread_count() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  long count = setting == nullptr ? 0 : std::strtol(setting, nullptr, 10);
  cpu_set_t processors;
  if (count <= 0 && sched_getaffinity(0, sizeof(processors), &processors) == 0) {
    // Threads that overspend a quota are all stopped until its next period.
    count = static_cast<long>(std::min<double>(CPU_COUNT(&processors), detail::cpu_quota()));
  }
  return static_cast<int>(std::clamp<long>(count, 1, kernels::max_threads));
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

#include <atomic>
#include <map>
#include <mutex>

#include <spool/tensor/kernels/fused/generator.hpp>
#include <spool/tensor/kernels/fused/rows.hpp>

#ifdef __x86_64__
#include <spool/tensor/kernels/fused/x86_loop.hpp>
#endif

namespace spool::kernels::fused {
namespace {

/// Each takes a page or two.
constexpr std::size_t most_routines = 1024;

constinit std::atomic<bool> was_refused = false;
constinit std::atomic<Size> routines_generated = 0;

#ifdef __x86_64__
Size width_of_code() {
  static const Size bytes = __builtin_cpu_supports("avx512dq") ? register_bytes_with_fma()
                            : __builtin_cpu_supports("avx2")
                                ? std::min<Size>(register_bytes_with_fma(), 32)
                                : 0;
  return bytes;
}
#else
Size width_of_code() { return 0; }
std::shared_ptr<Generated> x86_loop(const Routine& /*routine*/, Size /*bytes*/) { return {}; }
#endif

}  // namespace

bool generates_code() { return width_of_code() != 0 && !was_refused; }

std::shared_ptr<Generated> code_for(const Routine& routine) {
  // Never destroyed, since threads and static variables may compute to the very end.
  static auto& cache = *new std::map<Routine, std::shared_ptr<Generated>>;
  static constinit std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const auto found = cache.find(routine); found != cache.end()) return found->second;
  if (cache.size() == most_routines) cache.clear();
  auto code = x86_loop(routine, width_of_code());
  if (!code) {
    was_refused = true;
    return {};
  }
  ++routines_generated;
  return cache[routine] = std::move(code);
}

Size generated_count() { return routines_generated; }

}  // namespace spool::kernels::fused

#include "measuring.hpp"

#include <atomic>
#include <fstream>
#include <set>

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <spool/autograd/tape/entry.hpp>
#include <spool/tensor/tensor.hpp>

using namespace spool;

namespace {
std::atomic<Size> allocations = 0;
bool all_met = true;

/// Whether the three fastest times agree. On a shared machine, all of a few rounds can be slow.
bool has_settled(const std::multiset<double>& times) {
  return *std::next(times.begin(), 2) <= 1.03 * *times.begin();
}
}  // namespace

// These stand in front of glibc's, to count the calls.
// NOLINTBEGIN(*-reserved-identifier,*-naming,*-parameter-name)
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_memalign(std::size_t, std::size_t);
void* malloc(std::size_t bytes) noexcept { return ++allocations, __libc_malloc(bytes); }
int posix_memalign(void** block, std::size_t alignment, std::size_t bytes) noexcept {
  ++allocations;
  *block = __libc_memalign(alignment, bytes);
  return *block == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(*-reserved-identifier,*-naming,*-parameter-name)

double status_mebibytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes / 1024;
}

Cost measure(const std::function<Step()>& make, bool is_timed) {
  static auto* shared = static_cast<Cost*>(
      mmap(nullptr, sizeof(Cost), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  if (fork() == 0) {
    const double before = status_mebibytes("VmHWM:");
    const Step step = make();
    const double time = is_timed ? fastest_microseconds(step) : 0;
    const auto counts = [] {
      return std::array{static_cast<double>(allocations),
                        static_cast<double>(detail::next_entry_number()),
                        static_cast<double>(detail::pool::cache.requested)};
    };
    const std::array earlier = counts();
    step();
    const std::array later = counts();
    *shared = {time, status_mebibytes("VmHWM:") - before, later[0] - earlier[0],
               later[1] - earlier[1], later[2] - earlier[2]};
    _exit(0);
  }
  int status = 0;
  wait(&status);
  if (status != 0) throw Error("a measurement failed");
  return *shared;
}

std::pair<Cost, Cost> measure_both(const std::function<Step()>& first,
                                   const std::function<Step()>& second) {
  constexpr int fewest_rounds = 5, most_rounds = 20;
  std::pair costs(measure(first), measure(second));
  std::multiset firsts{costs.first.microseconds}, seconds{costs.second.microseconds};
  for (int round = 1; round < most_rounds; ++round) {
    if (round >= fewest_rounds && has_settled(firsts) && has_settled(seconds)) break;
    firsts.insert(measure(first).microseconds);
    seconds.insert(measure(second).microseconds);
  }
  costs.first.microseconds = *firsts.begin();
  costs.second.microseconds = *seconds.begin();
  return costs;
}

void report(const std::string& what, double value, double limit) {
  fmt::print("| {} | {:.2f} | {}{} |\n", what, value, limit, value <= limit ? "" : ", missed");
  std::fflush(stdout);
  all_met &= value <= limit;
}

void report_growth(const std::string& what, const Cost& small, const Cost& large) {
  report(what + ": ops recorded", large.ops / small.ops, 11);
  report(what + ": bytes requested", large.bytes / small.bytes, 11);
  report(what + ": time", large.microseconds / small.microseconds, 25);
}

bool all_limits_met() { return all_met; }

double memory_of(const Step& step) {
  return measure([&] { return step; }, false).mebibytes;
}

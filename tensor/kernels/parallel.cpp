#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include <spool/tensor/detail/denormals.hpp>
#include <spool/tensor/detail/rewording.hpp>
#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/threads.hpp>

namespace spool::kernels {
namespace {

struct Job {
  detail::FunctionRef<void(Size)> body;
  bool flushes_denormals = detail::FlushDenormals::active();
  std::atomic<Size> unfinished;
  std::atomic_flag failed{};
  std::exception_ptr failure{};

  void run(Size part) noexcept {
    try {
      const detail::FlushDenormals like_the_caller(flushes_denormals);
      body(part);
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
    unfinished.fetch_sub(1, std::memory_order_release);
  }
};

/// Spins until `done()`, giving way to other threads now and then, or until `patience` runs out.
bool spin_until(const auto& done, std::chrono::microseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  do {
    for (int attempt = 0; attempt < 20'000; ++attempt) {
      if (done()) return true;
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// Worker n takes part n of every job, so that it finds its share of a tensor in its own cache.
struct alignas(64) Worker {
  std::atomic<Job*> offer{nullptr};
  std::atomic<bool> started = false;

  Job* claim() { return offer.exchange(nullptr, std::memory_order_acquire); }

  [[noreturn]] void serve(Size part) {
    const auto has_offer = [this] { return offer.load(std::memory_order_relaxed) != nullptr; };
    while (true) {
      if (!spin_until(has_offer, std::chrono::milliseconds(1))) offer.wait(nullptr);
      if (Job* job = claim()) job->run(part);
    }
  }
};

constinit std::array<Worker, max_threads> workers;
constinit std::atomic_flag pool_in_use;

struct PoolLease {
  bool granted = !pool_in_use.test_and_set(std::memory_order_acquire);

  ~PoolLease() {
    if (granted) pool_in_use.clear(std::memory_order_release);
  }
};

}  // namespace

Size part_count(Size count, Size cost) {
  return std::max<Size>(1, std::min({Size{num_threads()}, count, count * cost / parallel_grain}));
}

void run_parts(Size parts, detail::FunctionRef<void(Size)> body) {
  if (parts == 1) return body(0);
  const PoolLease lease;
  if (!lease.granted) {
    for (Size part = 0; part < parts; ++part) body(part);
    return;
  }
  for (Size part = 1; part < parts; ++part) {
    if (workers[part].started) continue;
    try {
      std::thread([part] { workers[part].serve(part); }).detach();
    } catch (const std::exception&) {
      break;  // The system has no room for it, so this thread will take its part.
    }
    workers[part].started = true;
  }

  Job job{.body = body, .unfinished = parts};
  for (Size part = 1; part < parts; ++part) {
    workers[part].offer.store(&job);
    workers[part].offer.notify_one();
  }
  job.run(0);
  // A worker that is asleep or descheduled, or that `fork` left behind, is not waited for.
  for (Size part = 1; part < parts; ++part) {
    if (workers[part].claim() != nullptr) job.run(part);
  }
  const auto finished = [&] { return job.unfinished.load(std::memory_order_acquire) == 0; };
  while (!spin_until(finished, std::chrono::seconds(1))) {
  }
  try {
    if (job.failure) std::rethrow_exception(job.failure);
  } catch (Error& error) {
    detail::relocate_here(error);
    throw;
  }
}

void run_on_each_thread(void (*body)()) {
  const Size parts = std::find_if(workers.begin() + 1, workers.end(),
                                  [](const Worker& worker) { return !worker.started; }) -
                     workers.begin();
  std::atomic<Size> begun = 0;
  run_parts(parts, [&](Size part) {
    ++begun;
    // Otherwise this thread would take over the parts of those that are still waking.
    if (part == 0) spin_until([&] { return begun == parts; }, std::chrono::milliseconds(100));
    body();
  });
}

}  // namespace spool::kernels

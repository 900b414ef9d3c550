#pragma once

#include <deque>
#include <mutex>

#include <spool/tensor/backends/gpu/bundle.hpp>
#include <spool/tensor/backends/gpu/kernel_cache.hpp>
#include <spool/tensor/tensor.hpp>

namespace spool::detail::gpu {

/// A driver that any thread may use. It is started on first use, and the program never gets more
/// than a few thousand kernels ahead of it. On a GPU, small calls wait here to share a kernel.
class Queue {
 public:
  explicit Queue(Offer offer) : offer_(std::move(offer)) {}

  const Offer& offer() const { return offer_; }
  std::int64_t compilations() const { return kernels_.compilations(); }
  /// Of kernels and products. Each call in a bundle counts.
  std::int64_t launches() const { return launches_; }
  /// Changes whenever the calls that were waiting have been sent.
  std::int64_t bundle_number() const { return bundle_number_.load(std::memory_order_relaxed); }

  std::unique_ptr<Memory> allocate(std::size_t bytes);
  /// Waits for whatever may still use them. One that an unsent call needs stays until the next
  /// time.
  void free(std::vector<std::unique_ptr<Memory>> blocks);

  /// Both are contiguous tensors on the CPU.
  void upload(const Tensor& source, const Memory& target);
  void download(const Memory& source, Size start, const Tensor& target);

  /// `routine` is called only for a `key` that is new.
  void launch(std::string_view key, FunctionRef<Routine()> routine, const Call& call);
  bool multiply(const Product& product);

  /// No later call joins those that wait.
  void end_bundle();
  void finish();

 private:
  struct Fence {
    std::unique_ptr<Marker> marker;
    /// What an upload before it reads.
    Tensor source;
  };

  /// All use of the driver is inside this.
  auto exclusively(const auto& work);
  Driver& driver();
  void send(Kernel& kernel, const Call& call);
  void send_bundle();
  void timed(FunctionRef<void()> work);
  void pace();
  void add_milestone(Tensor source);
  void wait_for_all();

  const Offer offer_;
  std::atomic<std::int64_t> bundle_number_ = 0;

  std::mutex mutex_;
  std::unique_ptr<Driver> driver_;
  KernelCache kernels_{offer_};
  Bundle bundle_{offer_.most_arguments};
  std::atomic<std::int64_t> launches_ = 0;
  /// Freed, but needed by a bundle that could not be sent.
  std::vector<std::unique_ptr<Memory>> retired_;
  std::deque<Fence> milestones_;
  Size since_milestone_ = 0;
};

}  // namespace spool::detail::gpu

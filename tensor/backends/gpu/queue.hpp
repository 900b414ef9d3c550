#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_map>

#include <spool/tensor/backends/gpu/driver.hpp>
#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/tensor.hpp>

namespace spool::detail::gpu {

struct KernelSource {
  std::string name, text;
};

/// A driver that any thread may use, with its compiled kernels. It is started on first use, and the
/// program never gets more than a few thousand kernels ahead of it.
class Queue {
 public:
  explicit Queue(Offer offer) : offer_(std::move(offer)) {}

  const Offer& offer() const { return offer_; }
  std::int64_t compilations() const { return compilations_; }

  std::unique_ptr<Memory> allocate(std::size_t bytes);
  /// Waits for whatever may still use them.
  void free(std::vector<std::unique_ptr<Memory>> blocks);

  /// Both are contiguous tensors on the CPU.
  void upload(const Tensor& source, const Memory& target);
  void download(const Memory& source, Size start, const Tensor& target);

  /// `source` is called only for a `key` that is new.
  void launch(const std::string& key, FunctionRef<KernelSource()> source,
              std::span<const Argument> arguments, Size groups);
  bool multiply(const Product& product);

  void finish();

 private:
  struct Milestone {
    std::unique_ptr<Marker> marker;
    /// What an upload before it reads.
    Tensor source;
  };

  /// All use of the driver is inside this.
  auto exclusively(const auto& work);
  Driver& driver();
  std::unique_ptr<Kernel> compiled(const KernelSource& source);
  void submit(FunctionRef<void()> work);
  void add_milestone(Tensor source);
  void wait_for_all();

  const Offer offer_;
  std::atomic<std::int64_t> compilations_ = 0;

  std::mutex mutex_;
  std::unique_ptr<Driver> driver_;
  std::unordered_map<std::string, std::unique_ptr<Kernel>> kernels_;
  std::deque<Milestone> milestones_;
  Size since_milestone_ = 0;
};

}  // namespace spool::detail::gpu

#pragma once

#include <spool/tensor/backends/gpu/queue.hpp>

namespace spool::detail::gpu {

/// Keeps freed blocks for later tensors. The queue runs in order, so a block can be given out again
/// though kernels that use it are still waiting. A small one first rests until the queue has sent
/// its bundle, which writing over it would cut short.
class Allocator {
 public:
  /// A loan, which returns itself.
  class Block {
   public:
    Block(Allocator& allocator, std::size_t bytes);
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block() { allocator_.keep(bytes_, std::move(memory_)); }

    const Memory& memory() const { return *memory_; }

   private:
    Allocator& allocator_;
    std::size_t bytes_;
    std::unique_ptr<Memory> memory_;
  };

  explicit Allocator(Queue& queue) : queue_(queue) {}

  /// Lent or kept.
  std::size_t reserved_bytes() const { return reserved_; }

  /// Gives all that is kept back to the driver.
  void release();

  /// Does `work` once more, after a release, if it finds no memory.
  decltype(auto) with_room(const auto& work) try { return work(); } catch (const std::bad_alloc&) {
    release();
    return work();
  }

 private:
  std::unique_ptr<Memory> take(std::size_t bytes);
  std::unique_ptr<Memory> reserve(std::size_t bytes);
  void keep(std::size_t bytes, std::unique_ptr<Memory> memory);
  void wake_resting();

  Queue& queue_;
  std::atomic<std::size_t> reserved_ = 0;

  std::mutex mutex_;
  std::unordered_map<std::size_t, std::vector<std::unique_ptr<Memory>>> kept_;
  std::vector<std::pair<std::size_t, std::unique_ptr<Memory>>> resting_;
  std::int64_t resting_since_ = 0;
  /// The first counts those that rest.
  std::size_t kept_bytes_ = 0, most_lent_ = 0;
};

}  // namespace spool::detail::gpu

#include <bit>
#include <cstdlib>

#include <spool/tensor/backends/gpu/allocator.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail::gpu {
namespace {

/// The most that a call in a bundle is likely to write.
constexpr std::size_t largest_resting = 1 << 20;

/// Eight sizes to each doubling, so that tensors whose shapes vary a little share blocks.
std::size_t size_class(std::size_t bytes, const Offer& offer) {
  const std::size_t largest = offer.largest_block;
  if (bytes > offer.memory) throw std::bad_alloc();
  if (bytes > largest) {
    fail("a tensor of {} MiB is too large for {}, which allows {} MiB in one; split it",
         (bytes + (1 << 20) - 1) >> 20, offer.description, largest >> 20);
  }
  // The slack would hide a stray access from a checker.
  static const bool is_exact = std::getenv("SPOOL_EXACT_BLOCKS") != nullptr;
  if (is_exact) return std::max<std::size_t>(bytes, 1);
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 8, 512);
  return std::min((std::max(bytes, step) + step - 1) / step * step, largest);
}

}  // namespace

Allocator::Block::Block(Allocator& allocator, std::size_t bytes)
    : allocator_(allocator),
      bytes_(size_class(bytes, allocator.queue_.offer())),
      memory_(allocator.take(bytes_)) {}

std::unique_ptr<Memory> Allocator::take(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  if (resting_since_ != queue_.bundle_number()) wake_resting();
  if (auto& blocks = kept_[bytes]; !blocks.empty()) {
    std::unique_ptr<Memory> memory = std::move(blocks.back());
    blocks.pop_back();
    kept_bytes_ -= bytes;
    return memory;
  }
  // Shapes that only grow would otherwise fill the device with blocks that are of no further use.
  const bool keeps_too_much = kept_bytes_ > 2 * most_lent_ + (std::size_t{64} << 20);
  lock.unlock();
  if (keeps_too_much) release();
  std::unique_ptr<Memory> memory = with_room([&] { return reserve(bytes); });
  lock.lock();
  most_lent_ = std::max(most_lent_, reserved_ - kept_bytes_);
  return memory;
}

std::unique_ptr<Memory> Allocator::reserve(std::size_t bytes) {
  // An OpenCL driver may promise memory that it does not have.
  if (reserved_ + bytes > queue_.offer().memory) throw std::bad_alloc();
  std::unique_ptr<Memory> memory = queue_.allocate(bytes);
  reserved_ += bytes;
  return memory;
}

void Allocator::keep(std::size_t bytes, std::unique_ptr<Memory> memory) {
  const std::scoped_lock lock(mutex_);
  if (resting_since_ != queue_.bundle_number()) wake_resting();
  if (bytes <= largest_resting) {
    resting_.emplace_back(bytes, std::move(memory));
  } else {
    kept_[bytes].push_back(std::move(memory));
  }
  kept_bytes_ += bytes;
}

void Allocator::wake_resting() {
  for (auto& [bytes, memory] : resting_) kept_[bytes].push_back(std::move(memory));
  resting_.clear();
  resting_since_ = queue_.bundle_number();
}

void Allocator::release() {
  std::vector<std::unique_ptr<Memory>> all;
  std::unique_lock lock(mutex_);
  wake_resting();
  for (auto& [bytes, blocks] : std::exchange(kept_, {}))
    std::ranges::move(blocks, std::back_inserter(all));
  reserved_ -= std::exchange(kept_bytes_, 0);
  lock.unlock();
  queue_.free(std::move(all));
}

}  // namespace spool::detail::gpu

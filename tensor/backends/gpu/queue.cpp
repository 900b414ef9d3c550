#include <spool/tensor/backends/gpu/queue.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/backend.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail::gpu {
namespace {

constexpr Size kernels_between_milestones = 64;
constexpr std::size_t most_milestones = 32;

std::span<std::byte> bytes_of(const Tensor& x) {
  return {array_of(x).data, static_cast<std::size_t>(x.numel() * item_size(x.dtype()))};
}

}  // namespace

auto Queue::exclusively(const auto& work) try {
  const std::scoped_lock lock(mutex_);
  return work();
} catch (const DriverFailure& failure) {
  throw_error(failure.what());
}

Driver& Queue::driver() {
  if (!driver_) driver_ = offer_.open();
  return *driver_;
}

std::unique_ptr<Memory> Queue::allocate(std::size_t bytes) {
  return exclusively([&] { return driver().allocate(bytes); });
}

void Queue::free(std::vector<std::unique_ptr<Memory>> blocks) {
  exclusively([&] {
    std::ranges::move(blocks, std::back_inserter(retired_));
    try {
      send_bundle();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it goes once there is room.
    }
    wait_for_all();
    std::erase_if(retired_, [&](const auto& block) { return !bundle_.uses(*block); });
  });
}

void Queue::upload(const Tensor& source, const Memory& target) {
  if (source.numel() == 0) return;
  exclusively([&] {
    send_bundle();
    // The driver reads it later, by when borrowed memory may have changed.
    const Tensor kept = array_of(source).is_borrowed() ? primitives::copied(source) : source;
    driver().upload(bytes_of(kept), target);
    add_milestone(kept);
  });
}

void Queue::download(const Memory& source, Size start, const Tensor& target) {
  if (target.numel() == 0) return;
  exclusively([&] {
    send_bundle();
    driver().download(source, start * item_size(target.dtype()), bytes_of(target));
    milestones_.clear();
  });
}

void Queue::launch(std::string_view key, FunctionRef<Routine()> routine, const Call& call) {
  exclusively([&] {
    KernelCache::Compiled& known = kernels_.compiled(driver(), key, routine);
    ++launches_;
    // A first call does not wait, so that a kernel that the driver refuses is its own op's error.
    const bool waits = offer_.is_gpu && known.has_launched && call.groups <= Bundle::most_groups &&
                       device_seconds == nullptr;
    if (!waits || !bundle_.has_room_for(call)) send_bundle();
    if (waits) return bundle_.add(known, call);
    timed([&] {
      pace();
      send(*known.alone, call);
    });
    known.has_launched = true;
  });
}

bool Queue::multiply(const Product& product) {
  return exclusively([&] {
    send_bundle();
    bool is_done = false;
    timed([&] {
      pace();
      is_done = driver().multiply(product);
    });
    if (is_done) ++launches_;
    return is_done;
  });
}

void Queue::end_bundle() {
  exclusively([&] { bundle_.close(); });
}

void Queue::finish() {
  exclusively([&] {
    send_bundle();
    wait_for_all();
  });
}

void Queue::send(Kernel& kernel, const Call& call) {
  driver().launch(kernel, call.arguments, call.groups, offer_.group_size);
}

// If this throws, the calls that were not sent go on waiting.
void Queue::send_bundle() {
  const auto send_front = [&](Kernel& kernel, std::size_t count) {
    send(kernel, bundle_.front(count));
    bundle_.pop(count);
  };
  const auto routines = bundle_.routines();
  if (Kernel* whole = routines.size() > 1 ? kernels_.ask_for_bundle(driver(), routines) : nullptr) {
    // It reports the failures of earlier work, which are no refusal.
    pace();
    try {
      send_front(*whole, routines.size());
    } catch (const DriverFailure&) {
      kernels_.give_up_bundle(routines);
    }
  }
  while (!bundle_.routines().empty()) {
    pace();
    send_front(KernelCache::alone(*bundle_.routines()[0]), 1);
  }
  bundle_number_.store(bundle_number() + 1, std::memory_order_relaxed);
}

// Whoever gets a `std::bad_alloc` may try again, so none may come once the work is queued.
void Queue::timed(FunctionRef<void()> work) {
  if (device_seconds == nullptr) return work();
  const std::unique_ptr<Marker> before = driver().mark();
  work();
  try {
    const std::unique_ptr<Marker> after = driver().mark();
    after->wait();
    *device_seconds += after->seconds_since(*before);
  } catch (const std::bad_alloc&) {
    fail("Profiler: the device is out of memory");
  }
}

void Queue::pace() {
  if (++since_milestone_ > kernels_between_milestones) add_milestone({});
}

void Queue::add_milestone(Tensor source) {
  since_milestone_ = 0;
  while (!milestones_.empty() && milestones_.front().marker->is_reached()) milestones_.pop_front();
  milestones_.push_back({driver().mark(), std::move(source)});
  if (milestones_.size() > most_milestones) milestones_.front().marker->wait();
}

void Queue::wait_for_all() {
  if (driver_) driver_->mark()->wait();
  milestones_.clear();
}

}  // namespace spool::detail::gpu

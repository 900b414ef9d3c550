#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <spool/tensor/backends/gpu/prelude.hpp>
#include <spool/tensor/backends/gpu/queue.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/backend.hpp>

namespace spool::detail::gpu {
namespace {

constexpr Size kernels_between_milestones = 64;
constexpr std::size_t most_milestones = 32;

std::span<std::byte> bytes_of(const Tensor& x) {
  return {array_of(x).data, static_cast<std::size_t>(x.numel() * item_size(x.dtype()))};
}

void keep_if_asked(const std::string& name, const std::string& text) {
  const char* folder = std::getenv("SPOOL_KERNEL_FOLDER");
  if (folder == nullptr || *folder == '\0') return;
  const auto path = std::filesystem::path(folder) /
                    fmt::format("{}.{:016x}.cl", name, std::hash<std::string>()(text));
  std::error_code found_by_the_write;
  std::filesystem::create_directories(folder, found_by_the_write);
  if (!(std::ofstream(path) << text << std::flush))
    fail("SPOOL_KERNEL_FOLDER: cannot write {}", path.string());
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
    wait_for_all();
    blocks.clear();
  });
}

void Queue::upload(const Tensor& source, const Memory& target) {
  if (source.numel() == 0) return;
  exclusively([&] {
    driver().upload(bytes_of(source), target);
    add_milestone(source);
  });
}

void Queue::download(const Memory& source, Size start, const Tensor& target) {
  if (target.numel() == 0) return;
  exclusively([&] {
    driver().download(source, start * item_size(target.dtype()), bytes_of(target));
    milestones_.clear();
  });
}

std::unique_ptr<Kernel> Queue::compiled(const KernelSource& source) {
  const std::string text =
      fmt::format("#define GROUP_SIZE {}\ntypedef {} wide;\n{}\n{}", offer_.group_size,
                  offer_.has_f64 ? "double" : "float", prelude, source.text);
  keep_if_asked(source.name, text);
  ++compilations_;
  return driver().compile(source.name, text);
}

void Queue::launch(const std::string& key, FunctionRef<KernelSource()> source,
                   std::span<const Argument> arguments, Size groups) {
  exclusively([&] {
    std::unique_ptr<Kernel>& kernel = kernels_[key];
    if (!kernel) kernel = compiled(source());
    submit([&] { driver().launch(*kernel, arguments, groups, offer_.group_size); });
  });
}

bool Queue::multiply(const Product& product) {
  return exclusively([&] {
    bool is_done = false;
    submit([&] { is_done = driver().multiply(product); });
    return is_done;
  });
}

void Queue::finish() {
  exclusively([&] { wait_for_all(); });
}

// Whoever gets a `std::bad_alloc` may try again, so none may come once the work is queued.
void Queue::submit(FunctionRef<void()> work) {
  if (++since_milestone_ > kernels_between_milestones) add_milestone({});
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

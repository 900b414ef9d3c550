#pragma once

#include <spool/tensor/backends/gpu/driver.hpp>

namespace gpu = spool::detail::gpu;

/// Each may throw, as the driver's own call could.
struct Watchers {
  std::function<void(spool::Size threads)> before_launch = [](spool::Size) {};
  std::function<void(const std::string& name)> before_compiling = [](const std::string&) {};
  std::function<void()> before_marker = [] {};
  std::function<void()> before_loading = [] { throw gpu::DriverFailure("it is watched"); };
};

/// Passes every call on to a real driver.
class WatchedDriver final : public gpu::Driver {
 public:
  WatchedDriver(std::unique_ptr<Driver> real, Watchers watchers)
      : real_(std::move(real)), watchers_(std::move(watchers)) {}

  std::unique_ptr<gpu::Memory> allocate(std::size_t bytes) override {
    return real_->allocate(bytes);
  }
  void upload(std::span<const std::byte> bytes, const gpu::Memory& target) override {
    real_->upload(bytes, target);
  }
  void download(const gpu::Memory& source, std::size_t offset,
                std::span<std::byte> bytes) override {
    real_->download(source, offset, bytes);
  }
  std::unique_ptr<gpu::Kernel> compile(const std::string& name,
                                       const std::string& source) override {
    watchers_.before_compiling(name);
    return real_->compile(name, source);
  }
  std::unique_ptr<gpu::Kernel> load(const std::string& name, const std::string& binary) override {
    // What watches the compiler must see each kernel go to it.
    watchers_.before_loading();
    return real_->load(name, binary);
  }
  std::string fingerprint() const override { return real_->fingerprint(); }
  void launch(gpu::Kernel& kernel, std::span<const gpu::Argument> arguments, spool::Size groups,
              spool::Size group_size) override {
    watchers_.before_launch(groups * group_size);
    real_->launch(kernel, arguments, groups, group_size);
  }
  bool multiply(const gpu::Product& product) override { return real_->multiply(product); }
  std::unique_ptr<gpu::Marker> mark() override {
    watchers_.before_marker();
    return real_->mark();
  }

 private:
  std::unique_ptr<Driver> real_;
  Watchers watchers_;
};

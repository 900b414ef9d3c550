#pragma once

#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include <spool/tensor/shape.hpp>

/// Guards that watch the ops of the thread that makes them. Ops pay nothing when there is none.
namespace spool {

/// Throws at the first op to make a NaN, going forward or back. Infinities, as in masks, pass.
class NanGuard {
 public:
  NanGuard();
  ~NanGuard();

 private:
  class Watcher;
  std::unique_ptr<Watcher> watcher_;
};

/// Adds up time and memory by op. An op is charged with everything since the op before it, so
/// it waits for each kernel on a GPU.
class Profiler {
 public:
  struct Row {
    std::string op;
    Size calls = 0;
    double forward_seconds = 0;
    double backward_seconds = 0;
    /// Asked of the CPU's memory pool, forward and back.
    Size bytes = 0;
    /// In a GPU's kernels, forward and back, by its own clock.
    double device_seconds = 0;
  };

  /// Prints its table, to `std::cout` unless given a stream, when it is destroyed.
  Profiler();
  explicit Profiler(std::ostream& stream);
  ~Profiler();

  /// So far, slowest first.
  std::vector<Row> rows() const;

 private:
  class Watcher;
  std::unique_ptr<Watcher> watcher_;
  std::ostream& stream_;
};

}  // namespace spool

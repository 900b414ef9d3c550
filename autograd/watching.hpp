#pragma once

#include <filesystem>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include <spool/autograd/parameters/declarations.hpp>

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

/// What a `Profiler` does besides its tables.
struct ProfilerOptions {
  /// A file to write each op and layer to, in the JSON that Perfetto and `chrome://tracing` open.
  std::filesystem::path trace = {};
};

/// Adds up time and memory by op and, given a model, by layer. An op is charged with everything
/// since the op before it, so it waits for each kernel on a GPU.
class Profiler {
 public:
  /// The cost of all calls of one op.
  struct Row {
    /// Its name; in brackets, work that belongs to no op.
    std::string op;
    /// Forward ones.
    Size calls = 0;
    /// By the wall clock.
    double forward_seconds = 0;
    /// In its backward functions.
    double backward_seconds = 0;
    /// Asked of the CPU's memory pool, forward and back.
    Size bytes = 0;
    /// In a GPU's kernels, forward and back, by its own clock.
    double device_seconds = 0;
  };

  /// The cost of one layer, with all that is inside it.
  struct LayerRow {
    /// As `blocks.0.attention`. The empty path stands for everything, the loss and the optimizer
    /// too.
    std::string path;
    /// Its `op` is empty, and its `calls` are those of ops.
    Row total;
  };

  /// Prints its tables, to `std::cout` unless given a stream, when it is destroyed.
  Profiler();
  explicit Profiler(const ProfilerOptions& options) : Profiler({}, nullptr, options) {}
  explicit Profiler(std::ostream& stream, const ProfilerOptions& options = {})
      : Profiler({}, &stream, options) {}

  /// Also charges each op to a layer of `model`, which must be the very object that is run. An op
  /// outside spool's layers goes to the owner of its Parameter or, if it takes none, to the module
  /// that holds the layers before and after it.
  template <detail::Declaring Model>
  explicit Profiler(const Model& model, const ProfilerOptions& options = {})
      : Profiler(detail::declared_by(model), nullptr, options) {}
  template <detail::Declaring Model>
  Profiler(const Model& model, std::ostream& stream, const ProfilerOptions& options = {})
      : Profiler(detail::declared_by(model), &stream, options) {}
  /// Prints the tables, and closes the trace.
  ~Profiler();

  /// So far, slowest first.
  std::vector<Row> rows() const;
  /// So far, each before those inside it. Layers that ran no op are left out.
  std::vector<LayerRow> layers() const;

 private:
  class Watcher;

  Profiler(const std::optional<detail::Declared>& model, std::ostream* stream,
           const ProfilerOptions& options);

  std::unique_ptr<Watcher> watcher_;
  std::ostream& stream_;
};

}  // namespace spool

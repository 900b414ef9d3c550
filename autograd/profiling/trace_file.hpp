#pragma once

#include <chrono>
#include <filesystem>
#include <fstream>

#include <spool/autograd/profiling/layer_tree.hpp>

namespace spool::detail::profiling {

/// Slices of one thread's time, end to end, in the Trace Event Format. Those of layers enclose
/// those of their ops.
class TraceFile {
 public:
  explicit TraceFile(const std::filesystem::path& path);

  void add(std::string_view op, bool is_backward, std::chrono::nanoseconds duration,
           const LayerTree::Node& layer);
  /// Returns whether everything has been written.
  [[nodiscard]] bool finish();

 private:
  void move_into(const LayerTree::Node& layer);
  void write(char phase, std::string_view name, std::string_view category);

  std::ofstream file_;
  bool is_empty_ = true;
  std::chrono::nanoseconds now_{};
  /// Null until the first op.
  const LayerTree::Node* layer_ = nullptr;
};

}  // namespace spool::detail::profiling

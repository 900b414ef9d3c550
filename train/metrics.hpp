#pragma once

#include <filesystem>
#include <fstream>

#include <spool/tensor/tensor.hpp>

namespace spool {

/// A log that TensorBoard opens: `tensorboard --logdir FOLDER`. Each value is flushed as it is
/// written.
class MetricLog {
 public:
  /// Makes the folder if need be, and a new event file in it.
  explicit MetricLog(const std::filesystem::path& folder);

  /// One point of the curve named `tag`.
  void scalar(const std::string& tag, double value, Size step);
  /// The values must be finite, and there must be some.
  void histogram(const std::string& tag, const Tensor& values, Size step);

  const std::filesystem::path& path() const { return path_; }

 private:
  void write(const std::string& event);

  std::filesystem::path path_;
  std::ofstream stream_;
};

}  // namespace spool

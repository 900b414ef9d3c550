#pragma once

#include <filesystem>
#include <fstream>
#include <set>

#include <spool/tensor/tensor.hpp>

/// Curves and histograms for TensorBoard.
namespace spool {

/// A log that TensorBoard opens: `tensorboard --logdir FOLDER`. Each value is flushed as it is
/// written. When a resumed run goes back to a step that the folder's earlier files have passed, it
/// marks the restart, and TensorBoard hides what they have from that step on.
class MetricLog {
 public:
  /// Makes the folder if need be, and a new event file in it.
  explicit MetricLog(const std::filesystem::path& folder);

  /// One point of the curve named `tag`.
  void scalar(const std::string& tag, double value, Size step);
  /// The values must be finite, and there must be some.
  void histogram(const std::string& tag, const Tensor& values, Size step);

  /// Of its event file.
  const std::filesystem::path& path() const { return path_; }

 private:
  void write(const std::string& event);
  void write_point(const std::string& tag, Size step, const std::string& event);

  std::filesystem::path path_;
  std::ofstream stream_;
  /// The furthest step in the earlier files, and the tags that reached it.
  Size last_step_ = 0;
  std::set<std::string> leading_tags_;
  /// The steps and events of this file that a mark could still hide.
  std::vector<std::pair<Size, std::string>> at_risk_;
};

}  // namespace spool

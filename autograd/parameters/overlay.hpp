#pragma once

#include <unordered_map>

#include <spool/autograd/parameters/cell.hpp>
#include <spool/autograd/tape/recorder.hpp>

namespace spool::detail {

/// While it lives, this thread's reads and writes of cells go through it. That lets a function run
/// again on the values that it first saw, or on others, whatever it has captured.
class Overlay {
 public:
  using Reading = std::pair<std::shared_ptr<Cell>, Tensor>;
  using Filter = std::function<Tensor(const Tensor&)>;

  /// Changes nothing, and only notes the first reads.
  Overlay() = default;
  /// Serves `values`, and other cells through `filter`. Writes stay in the overlay.
  Overlay(std::span<const Reading> values, Filter filter);

  Tensor read(const std::shared_ptr<Cell>& cell);
  void write(const std::shared_ptr<Cell>& cell, Tensor value);

  /// The cells that it was not given, in the order of their first reads.
  const std::vector<Reading>& first_reads() const { return first_reads_; }

 private:
  Filter filter_;
  std::unordered_map<std::shared_ptr<Cell>, Tensor> values_;
  std::vector<Reading> first_reads_;
  Overlay* outer_ = recorder.overlay;
  Setting<Overlay*> installed_{recorder.overlay, this};
};

}  // namespace spool::detail

#pragma once

#include <spool/autograd/detail/recorder.hpp>

namespace spool::detail {

/// Watches one backward function under `create_graph`. A gradient that it computes off the tape is
/// right, but its own derivatives would silently be missing.
class RecordedBackward {
 public:
  /// A function that has captured nothing, and takes no `y`, can depend on `dys` alone.
  RecordedBackward(Entry& op, std::span<const Tensor> dys, bool has_captures);

  /// `gradient`, such that differentiating it is an error if it has left the tape.
  Tensor checked(Tensor gradient) const;

 private:
  bool has_left_tape(const Tensor& gradient) const;

  Entry& op_;
  pool::Vector<Tensor> dys_;
  bool has_captures_;
  std::uint64_t first_ = next_entry_number();
  Setting<bool> reading_{has_read_elements, false};
  Setting<bool> detaching_{recorder.has_detached, false};
  Setting<RecordedBackward*> installed_{recorder.recorded_backward, this};
};

}  // namespace spool::detail

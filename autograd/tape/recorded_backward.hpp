#pragma once

#include <spool/autograd/gradients.hpp>
#include <spool/autograd/tape/recorder.hpp>

namespace spool::detail {

/// Watches one backward function or tangent rule under `create_graph`. A gradient that it computes
/// off the tape is right, but its own derivatives would silently be missing.
class RecordedBackward final : public GradientCheck {
 public:
  /// A function that holds no tensor, and takes no `y`, can depend on `dys` alone.
  RecordedBackward(Entry& op, std::span<const Tensor> dys, bool has_captures);

  /// `gradient`, such that differentiating it is an error if it has left the tape.
  Tensor checked(Tensor gradient) const override;

 private:
  bool has_left_tape(const Tensor& gradient) const;
  const char* hidden_factor(const Tensor& gradient) const;
  bool tape_explains(const Tensor& gradient) const;

  Entry& op_;
  pool::Vector<Tensor> dys_;
  bool has_captures_;

  std::uint64_t first_ = next_entry_number();
  /// Only the tape can show whether a user's function has left it.
  Setting<bool> taping_{
      recorder.tapes_tangents,
      recorder.tapes_tangents || (recorder.tangent_level != nullptr && !is_built_in(op_.op))};
  Setting<bool> reading_{has_read_elements, false};
  Setting<Exits> exits_{recorder.exits, {}};
  Setting<const GradientCheck*> installed_{recorder.gradient_check, this};
};

}  // namespace spool::detail

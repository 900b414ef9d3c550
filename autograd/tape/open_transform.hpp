#pragma once

#include <spool/autograd/tape/recorder.hpp>

namespace spool::detail {

/// Lives while a transform such as `jacobian` runs its function on `arguments`.
class OpenTransform {
 public:
  OpenTransform(std::string_view transform, TensorList arguments)
      : transform_(transform), arguments_(arguments) {}

  /// Throws if `op` is about to cut the tape behind something that depends on the argument of a
  /// running transform, which would take the result for a constant.
  static void refuse_cut(std::string_view op, TensorList outputs, std::string_view remedy);
  /// The same for a plain gradient, which also loses the tangents of a `jvp`.
  static void refuse_plain_sweep(std::string_view op, TensorList outputs, std::string_view remedy);

 private:
  bool is_behind(TensorList outputs) const;

  std::string_view transform_;
  TensorList arguments_;
  const NestedForward* nested_forward_ = recorder.nested_forward;
  const OpenTransform* outer_ = recorder.open_transform;
  Setting<const OpenTransform*> installed_{recorder.open_transform, this};
  Setting<bool> expecting_{recorder.expects_gradients, true};
};

}  // namespace spool::detail

#pragma once

#include <spool/autograd/op_name.hpp>
#include <spool/tensor/tensor.hpp>

namespace spool {

/// A new leaf with the value of the float tensor `x`. Ops on it are recorded, and `backward` gives
/// its gradient.
[[nodiscard]] Tensor track(const Tensor& x, Location location = Location::here());

/// The value of `x`, through which no gradient flows.
[[nodiscard]] Tensor detach(const Tensor& x, Location location = Location::here());

/// Whether this thread's ops are recorded. In a backward function that means `create_graph`.
bool is_recording();

/// Pauses recording on this thread while it lives.
class NoGrad {
 public:
  NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  bool was_paused_;
};

}  // namespace spool

#pragma once

#include <spool/autograd/op_name.hpp>
#include <spool/tensor/tensor.hpp>

/// What is recorded on the tape, and what is not.
namespace spool {
namespace detail {

struct Entry;

/// If a backward function is running, steps out of it while this lives: Parameters can be read, and
/// have the values with which its op was recorded.
struct NestedForward {
  NestedForward();
  NestedForward(const NestedForward&) = delete;
  NestedForward& operator=(const NestedForward&) = delete;
  ~NestedForward();

  Entry* op;
  const NestedForward* outer;
};

}  // namespace detail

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
  detail::Override<bool> paused_;
};

/// Resumes recording on this thread while it lives, under `NoGrad` or in a backward function. There
/// it also lets modules run, at the weights that the forward pass used.
class EnableGrad {
 public:
  EnableGrad();
  EnableGrad(const EnableGrad&) = delete;
  EnableGrad& operator=(const EnableGrad&) = delete;
  ~EnableGrad();

 private:
  detail::Override<bool> paused_;
  detail::NestedForward nested_forward_;
};

}  // namespace spool

#pragma once

#include <spool/tensor/primitives/levels.hpp>

/// The ops that cross a level of `vmap`, and what a sweep does about levels.
namespace spool::detail {

/// `batched` and `stacked` as ops. They are each other's adjoints.
Tensor enter(const Tensor& x, const Level& level);
Tensor leave(const Tensor& x, const Level& level);

/// One example's share of each tensor.
std::vector<Tensor> example_of(TensorList tensors, const Level& level, Size example);

/// These two are each other's adjoints too. The first takes a tensor that has the level.
Tensor sum_over(const Tensor& x, const Level& level);
Tensor repeat_over(const Tensor& x, const Level& level);

/// For a backward function whose op's result had `levels`. It draws for each of their examples, as
/// the forward pass did, and once for those of any other open level.
OpenLevels levels_for_backward(std::span<const Level> levels);

/// A sweep that begins inside a level is one sweep for each of its examples, so their gradients
/// stay apart. Over any other level it sums, wherever a gradient reaches what the examples share.
class SweepLevels {
 public:
  /// Inside the open levels, and those of its outputs and seeds.
  SweepLevels(TensorList outputs, TensorList seeds);
  SweepLevels(const SweepLevels&) = delete;
  SweepLevels& operator=(const SweepLevels&) = delete;
  ~SweepLevels();

  /// Whether this thread's innermost sweep is inside `level`.
  static bool keeps_apart(const Level& level);

 private:
  Levels levels_ = OpenLevels::now();
  const SweepLevels* outer_;
};

}  // namespace spool::detail

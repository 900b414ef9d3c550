#pragma once

#include <optional>

#include <spool/autograd/ops/reductions.hpp>

/// All are stable: of equal elements the first comes first. NaN counts as the largest in a sort.
namespace spool {

/// Elements, and where they came from.
struct Sorted {
  /// They have a gradient.
  Tensor values;
  /// Their positions along the axis, as i64.
  Tensor indices;
};

/// For `sort`.
struct SortOptions {
  /// Puts the largest first.
  bool descending = false;
};

/// For `topk`.
struct TopkOptions {
  /// Or else the smallest.
  bool largest = true;
};

/// Along an axis, ascending unless asked.
Sorted sort(const Tensor& x, Size axis = -1, const SortOptions& options = {});
/// The `k` largest along an axis, in order.
Sorted topk(const Tensor& x, Size k, Size axis = -1, const TopkOptions& options = {});

/// The position of the largest element along `axis`, or in the flattened tensor; of the first NaN,
/// if there is one.
Tensor argmax(const Tensor& x, std::optional<Size> axis = {}, const ReduceOptions& options = {});
/// The same for the smallest.
Tensor argmin(const Tensor& x, std::optional<Size> axis = {}, const ReduceOptions& options = {});

}  // namespace spool

#pragma once

#include <optional>

#include <spool/autograd/ops/reductions.hpp>

/// All are stable: of equal elements the first comes first. NaN counts as the largest in a sort.
namespace spool {

struct Sorted {
  Tensor values;
  Tensor indices;
};

struct SortOptions {
  bool descending = false;
};

struct TopkOptions {
  bool largest = true;
};

/// Along an axis, ascending unless asked.
Sorted sort(const Tensor& x, Size axis = -1, const SortOptions& options = {});
/// The `k` largest along an axis, in order.
Sorted topk(const Tensor& x, Size k, Size axis = -1, const TopkOptions& options = {});

/// The position along `axis`, or in the flattened tensor. The first NaN, if there is one.
Tensor argmax(const Tensor& x, std::optional<Size> axis = {}, const ReduceOptions& options = {});
Tensor argmin(const Tensor& x, std::optional<Size> axis = {}, const ReduceOptions& options = {});

}  // namespace spool

#pragma once

#include <spool/tensor/tensor.hpp>

/// For graphs, and for sets of points.
namespace spool {

/// A copy of `x` with the elements of `source` written where `gather` would read them. Of several
/// for one place, the last wins.
Tensor scatter(const Tensor& x, Size axis, const Tensor& indices, const Tensor& source);

/// How `scatter_reduce` combines the elements that reach one place.
enum class ScatterReduction : std::uint8_t {
  /// Their sum.
  sum,
  /// Their mean.
  mean,
  /// The largest.
  amax,
  /// The smallest.
  amin,
};

/// For `scatter_reduce`.
struct ScatterReduceOptions {
  /// Whether an element of `x` counts among those that reach its place. If none does, it stays.
  bool include_self = true;
};

/// As `scatter`, but it combines the elements for one place. A tie for an extreme shares the
/// gradient evenly.
Tensor scatter_reduce(const Tensor& x, Size axis, const Tensor& indices, const Tensor& source,
                      ScatterReduction reduction, const ScatterReduceOptions& options = {});

/// A softmax among the rows of `[edges, ...]` that have the same number in `segments`, which is
/// `[edges]` of i64 below `count`, in any order.
Tensor segment_softmax(const Tensor& x, const Tensor& segments, Size count);

/// `[..., m, n]`: the distances in the `order`-norm between `[..., m, width]` and `[..., n,
/// width]`.
Tensor cdist(const Tensor& a, const Tensor& b, double order = 2);

/// The cosine of the angle between vectors along an axis, which is dropped. A vector counts as no
/// shorter than `epsilon`.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, Size axis = 1, double epsilon = 1e-8);

/// For `searchsorted`.
struct SearchOptions {
  /// After equal elements, not before them.
  bool right = false;
};

/// Where each of `values` would go in the ascending last axis of `sorted`, which is a vector or has
/// the leading axes of `values`. A NaN counts as the largest, as in `sort`.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options = {});

}  // namespace spool

#pragma once

#include <spool/tensor/tensor.hpp>

/// Ops whose results have a size that depends on the values. So they wait for a device, and under
/// `vmap` they need `looped`.
namespace spool {

/// `[count, rank]` of i64: the position of each element that is not zero, in row-major order.
Tensor nonzero(const Tensor& x);

/// What `unique_all` returns.
struct Unique {
  /// Ascending. Each NaN counts by itself. A value's gradient goes to its first occurrence.
  Tensor values;
  /// In the shape of the input: where each element is among the values.
  Tensor inverse;
  /// How often each value occurs.
  Tensor counts;
};

/// The distinct elements, as an ascending vector.
Tensor unique(const Tensor& x);
/// The same, with where and how often they occur.
Unique unique_all(const Tensor& x);

/// How often each integer from 0 occurs in a vector of i64 or, with `weights` of the same shape,
/// the sum of its weights. The result has at least `min_length` elements.
Tensor bincount(const Tensor& x, const Tensor& weights = {}, Size min_length = 0);

}  // namespace spool

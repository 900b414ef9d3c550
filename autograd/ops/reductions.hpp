#pragma once

#include <spool/tensor/tensor.hpp>

/// Each reduces the given axes or, given none, all of them.
namespace spool {

/// For `sum` and the other reductions.
struct ReduceOptions {
  /// Leaves the reduced axes in place, with size 1.
  bool keepdim = false;
};

/// For `var` and `stddev`.
struct VarianceOptions {
  /// The sum of squares is divided by the count less this.
  double correction = 1;
  /// Leaves the reduced axes in place, with size 1.
  bool keepdim = false;
};

/// The sum. Booleans are counted.
Tensor sum(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// The arithmetic mean.
Tensor mean(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// The product. This and `cumprod` multiply in f64.
Tensor prod(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

/// The largest element, or NaN if any element is. A tie shares the gradient evenly.
Tensor amax(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// The smallest, likewise.
Tensor amin(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

/// `log(sum(exp(x)))`, without overflow. Over nothing but -inf it is -inf, with a zero gradient.
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

/// The variance; by default, that of a sample.
Tensor var(const Tensor& x, const Axes& axes = {}, const VarianceOptions& options = {});
/// The root of that. Its gradient at a spread of zero is zero.
Tensor stddev(const Tensor& x, const Axes& axes = {}, const VarianceOptions& options = {});

/// `sum(abs(x)^order)^(1 / order)`; the order may also be 0 or infinite. Its gradient at zero is
/// zero.
Tensor vector_norm(const Tensor& x, double order = 2, const Axes& axes = {},
                   const ReduceOptions& options = {});

/// Whether some element is not zero.
Tensor any(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// Whether no element is zero.
Tensor all(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

/// Running sums along one axis.
Tensor cumsum(const Tensor& x, Size axis);
/// Running products along one axis.
Tensor cumprod(const Tensor& x, Size axis);

}  // namespace spool

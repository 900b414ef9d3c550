#pragma once

#include <spool/autograd/ops/ordering.hpp>

/// Order statistics, and running ones.
namespace spool {

/// Along an axis, or of all the elements. Of two middle ones, the lower; NaN if there is one. Over
/// all the elements, a tie shares the gradient.
Tensor median(const Tensor& x, std::optional<Size> axis = {}, const ReduceOptions& options = {});
/// The same at a share `q` of the way up, between two elements if need be.
Tensor quantile(const Tensor& x, double q, std::optional<Size> axis = {},
                const ReduceOptions& options = {});

/// The largest element so far, and its latest position.
Sorted cummax(const Tensor& x, Size axis);
/// `log(cumsum(exp(x)))`, without overflow.
Tensor logcumsumexp(const Tensor& x, Size axis);

}  // namespace spool

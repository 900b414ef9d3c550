#pragma once

#include <spool/tensor/tensor.hpp>

/// Functions of each element. Integers become the default float type, except in `abs`, `square`,
/// `sign` and the rounding functions.
namespace spool {

/// The absolute value. Its gradient at zero is zero.
Tensor abs(const Tensor& x);
/// `x * x`.
Tensor square(const Tensor& x);
/// The square root.
Tensor sqrt(const Tensor& x);
/// `1 / sqrt(x)`.
Tensor rsqrt(const Tensor& x);
/// `1 / x`.
Tensor reciprocal(const Tensor& x);

/// The exponential.
Tensor exp(const Tensor& x);
/// `exp(x) - 1`, accurate near zero.
Tensor expm1(const Tensor& x);
/// The natural logarithm.
Tensor log(const Tensor& x);
/// `log(1 + x)`, accurate near zero.
Tensor log1p(const Tensor& x);

/// The sine, of radians.
Tensor sin(const Tensor& x);
/// The cosine.
Tensor cos(const Tensor& x);
/// The tangent.
Tensor tan(const Tensor& x);
/// The inverse sine, in [-π/2, π/2].
Tensor asin(const Tensor& x);
/// The inverse cosine, in [0, π].
Tensor acos(const Tensor& x);
/// The inverse tangent, in [-π/2, π/2].
Tensor atan(const Tensor& x);
/// The hyperbolic sine.
Tensor sinh(const Tensor& x);
/// The hyperbolic cosine.
Tensor cosh(const Tensor& x);
/// The hyperbolic tangent.
Tensor tanh(const Tensor& x);

/// The error function.
Tensor erf(const Tensor& x);
/// `1 - erf(x)`, accurate for large `x`.
Tensor erfc(const Tensor& x);
/// The logarithm of the size of the gamma function.
Tensor lgamma(const Tensor& x);
/// The derivative of `lgamma`.
Tensor digamma(const Tensor& x);
/// The derivative of `digamma` of that order.
Tensor polygamma(int order, const Tensor& x);

/// -1, 0 or 1; 0 for NaN. This and the next three have a zero gradient.
Tensor sign(const Tensor& x);
/// Rounds down.
Tensor floor(const Tensor& x);
/// Rounds up.
Tensor ceil(const Tensor& x);
/// To the nearest whole number, and a half to the even neighbour.
Tensor round(const Tensor& x);

}  // namespace spool

#pragma once

namespace spool::detail {

/// The derivative of `lgamma` of that order, from the C library or Boost. Poles and overflows give
/// NaN and infinities.
double log_gamma_derivative(int order, double x);

}  // namespace spool::detail

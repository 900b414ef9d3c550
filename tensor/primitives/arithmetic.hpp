#pragma once

#include <spool/tensor/primitives/routing.hpp>

/// A few formulas on floats, for code that is not compiled for each instruction set.
namespace spool::detail::primitives {

Tensor added(const Tensor& a, const Tensor& b);
/// `target` must be spare.
void add_into(Tensor& target, const Tensor& source);
Tensor multiplied(const Tensor& a, const Tensor& b);
Tensor multiplied(const Tensor& x, double factor);
Tensor divided(const Tensor& x, double divisor);

}  // namespace spool::detail::primitives

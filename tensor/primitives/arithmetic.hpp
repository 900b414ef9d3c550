#pragma once

#include <spool/tensor/primitives/routing.hpp>

/// A few formulas, on floats unless they say otherwise, for code that is not compiled for each
/// instruction set.
namespace spool::detail::primitives {

Tensor added(const Tensor& a, const Tensor& b);
/// `target` must be spare.
void add_into(Tensor& target, const Tensor& source);
Tensor multiplied(const Tensor& a, const Tensor& b);
Tensor multiplied(const Tensor& x, double factor);
/// `x * scale + shift`, each rounded, in one pass.
Tensor scaled_and_added(const Tensor& x, const Tensor& scale, const Tensor& shift);
Tensor divided(const Tensor& x, double divisor);
/// Zero where `x` is infinite or NaN.
Tensor finite_part(const Tensor& x);
/// From numbers in [0, 1), as many within a half of -1 and of 1.
Tensor around_either_one(const Tensor& x);

/// Of i64: 1 where they differ, and otherwise 0.
Tensor unequal(const Tensor& a, const Tensor& b);

/// Of i64: `indices + blocks * size`.
Tensor offset_by(const Tensor& indices, const Tensor& blocks, Size size);

}  // namespace spool::detail::primitives

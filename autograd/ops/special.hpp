#pragma once

#include <optional>

#include <spool/autograd/ops/operand.hpp>

/// The rarer pointwise functions.
namespace spool {

/// The inverse of `sinh`.
Tensor asinh(const Tensor& x);
/// The inverse of `cosh`.
Tensor acosh(const Tensor& x);
/// The inverse of `tanh`.
Tensor atanh(const Tensor& x);
/// 2 to the power of `x`. This and the next two are exact at whole powers.
Tensor exp2(const Tensor& x);
/// The logarithm to base 2.
Tensor log2(const Tensor& x);
/// The logarithm to base 10.
Tensor log10(const Tensor& x);
/// The inverse of `erf`.
Tensor erfinv(const Tensor& x);
/// Rounds toward zero.
Tensor trunc(const Tensor& x);

/// `sqrt(a² + b²)`, without overflow. Its gradient at zero is zero.
Tensor hypot(const Operand& a, const Operand& b);
/// `x * log(y)`, but 0 where `x` is.
Tensor xlogy(const Operand& x, const Operand& y);
/// `start + weight * (end - start)`, which is exact at both ends.
Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight);

/// What dividing leaves, with the sign of `b`, as in Python. Integers stay i64, and must not be
/// divided by 0.
Tensor remainder(const Operand& a, const Operand& b);
/// `remainder`.
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }

/// The quotient that goes with that remainder: `a / b`, rounded down. Integers likewise.
Tensor floor_divide(const Operand& a, const Operand& b);

/// For `nan_to_num`.
struct NanToNumOptions {
  /// In place of NaN.
  double nan = 0;
  /// In place of infinity; by default, the dtype's largest number.
  std::optional<double> posinf = {};
  /// In place of minus infinity; by default, its lowest.
  std::optional<double> neginf = {};
};

/// Replaces what is not finite.
Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options = {});

}  // namespace spool

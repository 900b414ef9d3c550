#pragma once

#include <optional>

#include <spool/autograd/ops/operand.hpp>

/// The rarer pointwise functions.
namespace spool {

Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
/// These three are exact at whole powers.
Tensor exp2(const Tensor& x);
Tensor log2(const Tensor& x);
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

/// It has the sign of `b`, as in Python. Integers stay i64, and must not be divided by 0.
Tensor remainder(const Operand& a, const Operand& b);
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }

struct NanToNumOptions {
  double nan = 0;
  /// By default, the dtype's largest and lowest numbers.
  std::optional<double> posinf = {};
  std::optional<double> neginf = {};
};

Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options = {});

}  // namespace spool

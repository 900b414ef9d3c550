#pragma once

#include <spool/autograd/ops/operand.hpp>

/// Comparisons and masks. They broadcast, and give boolean tensors.
namespace spool {

/// `a == b`.
Tensor eq(const Operand& a, const Operand& b);
/// `a != b`.
Tensor ne(const Operand& a, const Operand& b);
/// `a < b`.
Tensor lt(const Operand& a, const Operand& b);
/// `a <= b`.
Tensor le(const Operand& a, const Operand& b);
/// `a > b`.
Tensor gt(const Operand& a, const Operand& b);
/// `a >= b`.
Tensor ge(const Operand& a, const Operand& b);

/// Whether both are true, as any value but zero is.
Tensor logical_and(const Tensor& a, const Tensor& b);
/// Whether either is.
Tensor logical_or(const Tensor& a, const Tensor& b);
/// Whether just one is.
Tensor logical_xor(const Tensor& a, const Tensor& b);
/// Whether it is zero.
Tensor logical_not(const Tensor& x);

/// Whether it is NaN.
Tensor isnan(const Tensor& x);
/// Whether it is infinite, of either sign.
Tensor isinf(const Tensor& x);
/// Whether it is neither.
Tensor isfinite(const Tensor& x);

/// `a` where the boolean `condition` holds, and `b` elsewhere.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
/// `value` where the boolean `mask` holds, and `x` elsewhere.
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);

/// `eq`. To compare whole tensors, use `allclose`.
inline Tensor operator==(const Operand& a, const Operand& b) { return eq(a, b); }
/// `ne`.
inline Tensor operator!=(const Operand& a, const Operand& b) { return ne(a, b); }
/// `lt`.
inline Tensor operator<(const Operand& a, const Operand& b) { return lt(a, b); }
/// `le`.
inline Tensor operator<=(const Operand& a, const Operand& b) { return le(a, b); }
/// `gt`.
inline Tensor operator>(const Operand& a, const Operand& b) { return gt(a, b); }
/// `ge`.
inline Tensor operator>=(const Operand& a, const Operand& b) { return ge(a, b); }
/// `logical_and`.
inline Tensor operator&(const Tensor& a, const Tensor& b) { return logical_and(a, b); }
/// `logical_or`.
inline Tensor operator|(const Tensor& a, const Tensor& b) { return logical_or(a, b); }
/// `logical_xor`.
inline Tensor operator^(const Tensor& a, const Tensor& b) { return logical_xor(a, b); }
/// `logical_not`.
inline Tensor operator!(const Tensor& x) { return logical_not(x); }

}  // namespace spool

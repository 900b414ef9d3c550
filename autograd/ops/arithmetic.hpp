#pragma once

#include <spool/autograd/ops/operand.hpp>

/// Arithmetic with NumPy's broadcasting. Integers stay i64 except in `div` and `atan2`.
namespace spool {

/// `x` as another dtype. Floats are cut toward zero to make integers.
Tensor to(const Tensor& x, DType dtype);
/// A copy on `device`, unless it is there already. Its gradient comes back.
Tensor to(const Tensor& x, Device device);

/// `a + b`.
Tensor add(const Operand& a, const Operand& b);
/// `a - b`.
Tensor sub(const Operand& a, const Operand& b);
/// `a * b`, element by element.
Tensor mul(const Operand& a, const Operand& b);
/// `a / b`, which is a float even for integers.
Tensor div(const Operand& a, const Operand& b);
/// `-x`.
Tensor neg(const Tensor& x);
/// `base` to the power of `exponent`.
Tensor pow(const Operand& base, const Operand& exponent);
/// The angle of the point `(x, y)`, in [-π, π].
Tensor atan2(const Operand& y, const Operand& x);
/// `log(exp(a) + exp(b))`, without overflow.
Tensor logaddexp(const Operand& a, const Operand& b);

/// The larger, or NaN if either is. A tie shares the gradient evenly.
Tensor maximum(const Operand& a, const Operand& b);
/// The smaller, likewise.
Tensor minimum(const Operand& a, const Operand& b);

/// `x`, held within [low, high]. At a bound, the gradient goes to `x`.
Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);
/// `x`, but at least `low`.
Tensor clamp_min(const Tensor& x, const Operand& low);
/// `x`, but at most `high`.
Tensor clamp_max(const Tensor& x, const Operand& high);

/// `add`.
inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
/// `sub`, or `neg`.
inline Tensor operator-(const Operand& a, const Operand& b) { return sub(a, b); }
/// `mul`.
inline Tensor operator*(const Operand& a, const Operand& b) { return mul(a, b); }
/// `div`.
inline Tensor operator/(const Operand& a, const Operand& b) { return div(a, b); }
inline Tensor operator-(const Tensor& x) { return neg(x); }

/// Rebinds `a` to the sum; other copies of it keep their value.
inline Tensor& operator+=(Tensor& a, const Operand& b) { return a = a + b; }
/// Rebinds `a` to the difference.
inline Tensor& operator-=(Tensor& a, const Operand& b) { return a = a - b; }
/// Rebinds `a` to the product.
inline Tensor& operator*=(Tensor& a, const Operand& b) { return a = a * b; }
/// Rebinds `a` to the quotient.
inline Tensor& operator/=(Tensor& a, const Operand& b) { return a = a / b; }

// Only a Tensor variable that is not const can be rebound. For `x[0] += y` and `weight -= step`,
// the lines that a compiler quotes say what to write.
template <detail::Unassignable T>
detail::use_with_slice_or_assign operator+=(const T&, const Operand&) = delete;  // w.assign(w + y)
template <detail::Unassignable T>
detail::use_with_slice_or_assign operator-=(const T&, const Operand&) = delete;  // w.assign(w - y)
template <detail::Unassignable T>
detail::use_with_slice_or_assign operator*=(const T&, const Operand&) = delete;  // w.assign(w * y)
template <detail::Unassignable T>
detail::use_with_slice_or_assign operator/=(const T&, const Operand&) = delete;  // w.assign(w / y)

}  // namespace spool

#pragma once

#include <string_view>

#include <spool/autograd/ops/operand.hpp>

namespace spool {

/// A complex tensor. Its two parts have one shape, and each has its own gradient.
struct Complex {
  Tensor real;
  Tensor imag;

  // Only a Complex argument finds these, so `exp` and the like can still be passed as functions.
  friend Tensor abs(const Complex& z);
  friend Complex exp(const Complex& z);
  friend Complex matmul(const Complex& a, const Complex& b);
  /// As for real tensors, with two operands.
  friend Complex einsum(std::string_view equation, const Complex& a, const Complex& b);
};

/// `length * exp(i * angle)`.
Complex polar(const Operand& length, const Operand& angle);
Complex conj(const Complex& z);
/// In [-π, π].
Tensor angle(const Complex& z);

/// Either operand may also be a real tensor or number.
Complex operator-(const Complex& z);
Complex operator+(const Complex& a, const Complex& b);
Complex operator+(const Complex& a, const Operand& b);
Complex operator+(const Operand& a, const Complex& b);
Complex operator-(const Complex& a, const Complex& b);
Complex operator-(const Complex& a, const Operand& b);
Complex operator-(const Operand& a, const Complex& b);
Complex operator*(const Complex& a, const Complex& b);
Complex operator*(const Complex& a, const Operand& b);
Complex operator*(const Operand& a, const Complex& b);
Complex operator/(const Complex& a, const Complex& b);
Complex operator/(const Complex& a, const Operand& b);
Complex operator/(const Operand& a, const Complex& b);

}  // namespace spool

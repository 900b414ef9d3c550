#pragma once

#include <string_view>

#include <spool/autograd/ops/operand.hpp>

/// Complex tensors, as pairs of real ones.
namespace spool {

/// A complex tensor. Its two parts have one shape, and each has its own gradient.
struct Complex {
  /// The real part.
  Tensor real;
  /// The imaginary part.
  Tensor imag;

  // Only a Complex argument finds these, so `exp` and the like can still be passed as functions.
  /// The length. Call this and the next three without `spool::`.
  friend Tensor abs(const Complex& z);
  /// The exponential of each element.
  friend Complex exp(const Complex& z);
  /// As for real tensors.
  friend Complex matmul(const Complex& a, const Complex& b);
  /// As for real tensors, with two operands.
  friend Complex einsum(std::string_view equation, const Complex& a, const Complex& b);
};

/// `length * exp(i * angle)`.
Complex polar(const Operand& length, const Operand& angle);
/// `real - i * imag`.
Complex conj(const Complex& z);
/// The angle from the positive real axis. In [-π, π].
Tensor angle(const Complex& z);

/// The negative or the difference. Here and below, one operand may be a real tensor or number.
Complex operator-(const Complex& z);
/// The sum.
Complex operator+(const Complex& a, const Complex& b);
Complex operator+(const Complex& a, const Operand& b);
Complex operator+(const Operand& a, const Complex& b);
Complex operator-(const Complex& a, const Complex& b);
Complex operator-(const Complex& a, const Operand& b);
Complex operator-(const Operand& a, const Complex& b);
/// The product, element by element.
Complex operator*(const Complex& a, const Complex& b);
Complex operator*(const Complex& a, const Operand& b);
Complex operator*(const Operand& a, const Complex& b);
/// The quotient.
Complex operator/(const Complex& a, const Complex& b);
Complex operator/(const Complex& a, const Operand& b);
Complex operator/(const Operand& a, const Complex& b);

}  // namespace spool

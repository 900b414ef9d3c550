#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>

namespace spool {
namespace {

/// For any product that is linear in each factor.
Complex bilinear(const Complex& a, const Complex& b, const auto& times) {
  return {times(a.real, b.real) - times(a.imag, b.imag),
          times(a.real, b.imag) + times(a.imag, b.real)};
}

/// The imaginary part follows a real one that has been broadcast or promoted.
Complex with_real(Tensor real, const Tensor& imag) {
  Tensor other = broadcast_to(to(imag, real.dtype()), real.shape());
  return {std::move(real), std::move(other)};
}

}  // namespace

Complex polar(const Operand& length, const Operand& angle) {
  const detail::Promoted both("polar", length, angle, detail::AtLeast::floating);
  return {both.a() * cos(both.b()), both.a() * sin(both.b())};
}

Complex conj(const Complex& z) { return {z.real, -z.imag}; }

Tensor abs(const Complex& z) { return hypot(z.real, z.imag); }

Tensor angle(const Complex& z) { return atan2(z.imag, z.real); }

Complex exp(const Complex& z) { return polar(exp(z.real), z.imag); }

Complex matmul(const Complex& a, const Complex& b) {
  return bilinear(a, b, [](const Tensor& x, const Tensor& y) { return matmul(x, y); });
}

Complex einsum(std::string_view equation, const Complex& a, const Complex& b) {
  return bilinear(a, b, [=](const Tensor& x, const Tensor& y) { return einsum(equation, {x, y}); });
}

Complex operator-(const Complex& z) { return {-z.real, -z.imag}; }

Complex operator+(const Complex& a, const Complex& b) { return {a.real + b.real, a.imag + b.imag}; }
Complex operator+(const Complex& a, const Operand& b) { return with_real(a.real + b, a.imag); }
Complex operator+(const Operand& a, const Complex& b) { return b + a; }

Complex operator-(const Complex& a, const Complex& b) { return {a.real - b.real, a.imag - b.imag}; }
Complex operator-(const Complex& a, const Operand& b) { return with_real(a.real - b, a.imag); }
Complex operator-(const Operand& a, const Complex& b) { return -b + a; }

Complex operator*(const Complex& a, const Complex& b) { return bilinear(a, b, mul); }
Complex operator*(const Complex& a, const Operand& b) { return {a.real * b, a.imag * b}; }
Complex operator*(const Operand& a, const Complex& b) { return b * a; }

// By the length twice over, since its square may be out of range.
Complex operator/(const Complex& a, const Complex& b) { return a * (conj(b) / abs(b)) / abs(b); }
Complex operator/(const Complex& a, const Operand& b) { return {a.real / b, a.imag / b}; }
Complex operator/(const Operand& a, const Complex& b) { return a * (conj(b) / abs(b)) / abs(b); }

}  // namespace spool

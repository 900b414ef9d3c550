#include <numbers>

#include <spool/autograd/ops/detail/formula.hpp>
#include <spool/tensor/create.hpp>

namespace spool {

using detail::op_of_input;
using detail::op_of_result;

namespace {

constexpr double erf_slope = 2 * std::numbers::inv_sqrtpi;

/// A function that is flat wherever it is continuous, and leaves integers as they are.
Tensor staircase(const OpName& op, const Tensor& x, auto value) {
  if (!is_floating(x.dtype())) return x;
  return detail::record_pointwise(op, primitives::map(value, detail::as_computed(x)),
                                  wrt(x, [](const Tensor& dy) { return zeros_like(dy); }));
}

}  // namespace

Tensor abs(const Tensor& x) {
  if (!is_floating(x.dtype())) return maximum(x, -x);
  return op_of_input(
      "abs", x, [](auto x) { return abs(x); }, [](auto dy, auto x) { return dy * sign(x); });
}

Tensor square(const Tensor& x) {
  if (!is_floating(x.dtype())) return x * x;
  return op_of_input(
      "square", x, [](auto x) { return x * x; }, [](auto dy, auto x) { return dy * (x + x); });
}

Tensor sqrt(const Tensor& x) {
  return op_of_result(
      "sqrt", x, [](auto x) { return sqrt(x); }, [](auto dy, auto y) { return dy / (y + y); });
}

Tensor rsqrt(const Tensor& x) {
  return op_of_result(
      "rsqrt", x, [](auto x) { return 1 / sqrt(x); },
      [](auto dy, auto y) { return -0.5 * dy * y * y * y; });
}

Tensor reciprocal(const Tensor& x) {
  return op_of_result(
      "reciprocal", x, [](auto x) { return 1 / x; }, [](auto dy, auto y) { return -dy * y * y; });
}

Tensor exp(const Tensor& x) {
  return op_of_result(
      "exp", x, [](auto x) { return exp(x); }, [](auto dy, auto y) { return dy * y; });
}

Tensor expm1(const Tensor& x) {
  return op_of_input(
      "expm1", x, [](auto x) { return expm1(x); }, [](auto dy, auto x) { return dy * exp(x); });
}

Tensor log(const Tensor& x) {
  return op_of_input(
      "log", x, [](auto x) { return log(x); }, [](auto dy, auto x) { return dy / x; });
}

Tensor log1p(const Tensor& x) {
  return op_of_input(
      "log1p", x, [](auto x) { return log1p(x); }, [](auto dy, auto x) { return dy / (1 + x); });
}

Tensor sin(const Tensor& x) {
  return op_of_input(
      "sin", x, [](auto x) { return sin(x); }, [](auto dy, auto x) { return dy * cos(x); });
}

Tensor cos(const Tensor& x) {
  return op_of_input(
      "cos", x, [](auto x) { return cos(x); }, [](auto dy, auto x) { return -dy * sin(x); });
}

Tensor tan(const Tensor& x) {
  return op_of_result(
      "tan", x, [](auto x) { return tan(x); }, [](auto dy, auto y) { return dy * (1 + y * y); });
}

Tensor asin(const Tensor& x) {
  return op_of_input(
      "asin", x, [](auto x) { return asin(x); },
      [](auto dy, auto x) { return dy / sqrt((1 - x) * (1 + x)); });
}

Tensor acos(const Tensor& x) {
  return op_of_input(
      "acos", x, [](auto x) { return acos(x); },
      [](auto dy, auto x) { return -dy / sqrt((1 - x) * (1 + x)); });
}

Tensor atan(const Tensor& x) {
  return op_of_input(
      "atan", x, [](auto x) { return atan(x); }, [](auto dy, auto x) { return dy / (1 + x * x); });
}

Tensor sinh(const Tensor& x) {
  return op_of_input(
      "sinh", x, [](auto x) { return sinh(x); }, [](auto dy, auto x) { return dy * cosh(x); });
}

Tensor cosh(const Tensor& x) {
  return op_of_input(
      "cosh", x, [](auto x) { return cosh(x); }, [](auto dy, auto x) { return dy * sinh(x); });
}

Tensor tanh(const Tensor& x) {
  return op_of_result(
      "tanh", x, [](auto x) { return tanh(x); }, [](auto dy, auto y) { return dy * (1 - y * y); });
}

Tensor erf(const Tensor& x) {
  return op_of_input(
      "erf", x, [](auto x) { return erf(x); },
      [](auto dy, auto x) { return dy * erf_slope * exp(-x * x); });
}

Tensor erfc(const Tensor& x) {
  return op_of_input(
      "erfc", x, [](auto x) { return erfc(x); },
      [](auto dy, auto x) { return dy * -erf_slope * exp(-x * x); });
}

Tensor sign(const Tensor& x) {
  if (!is_floating(x.dtype())) return clamp(x, -1, 1);
  return staircase("sign", x, [](auto x) { return sign(x); });
}

Tensor floor(const Tensor& x) {
  return staircase("floor", x, [](auto x) { return floor(x); });
}
Tensor ceil(const Tensor& x) {
  return staircase("ceil", x, [](auto x) { return ceil(x); });
}
Tensor round(const Tensor& x) {
  return staircase("round", x, [](auto x) { return round(x); });
}

}  // namespace spool

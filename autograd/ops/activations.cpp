#include <numbers>

#include <spool/autograd/ops/activations.hpp>
#include <spool/autograd/ops/detail/formula.hpp>
#include <spool/autograd/ops/joining.hpp>
#include <spool/tensor/detail/job.hpp>
#include <spool/tensor/primitives/sampling.hpp>

namespace spool {

using detail::op_of_input;
using detail::op_of_result;

namespace {

constexpr double bell_height = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

// The kernels' two functions, in ops, for `create_graph`.
Tensor bell(const Tensor& x) { return exp(-0.5 * square(x)); }
Tensor normal_cdf(const Tensor& x) { return 0.5 * erfc(x * (-1 / std::numbers::sqrt2)); }

/// `x * gate`, where a gate of zero wins even over an infinite `x`.
template <class V>
V gated(V x, V gate) {
  return where(gate == 0, 0, x * gate);
}
Tensor gated(const Tensor& x, const Tensor& gate) { return where(isinf(x), 0, x) * gate; }

template <class V>
V soft_ramp(V x) {
  return maximum(x, 0) + log1p(decay(-abs(x)));
}
Tensor soft_ramp(const Tensor& x) { return softplus(x); }

}  // namespace

Tensor relu(const Tensor& x) {
  if (!is_floating(x.dtype())) return maximum(x, 0);
  return op_of_result(
      "relu", x, [](auto x) { return where(x <= 0, 0, x); },
      [](auto dy, auto y) { return where(y <= 0, 0, dy); });
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  const auto scaled_below = [negative_slope](auto value, auto x) {
    return where(x > 0, value, value * negative_slope);
  };
  detail::note_numbers(negative_slope);
  return op_of_input("leaky_relu", x, [=](auto x) { return scaled_below(x, x); }, scaled_below);
}

Tensor elu(const Tensor& x, double alpha) {
  detail::note_numbers(alpha);
  return op_of_input(
      "elu", x, [alpha](auto x) { return where(x > 0, x, alpha * expm1(x)); },
      [alpha](auto dy, auto x) { return where(x > 0, dy, dy * alpha * exp(where(x > 0, 0, x))); });
}

Tensor sigmoid(const Tensor& x) {
  return op_of_result(
      "sigmoid", x, [](auto x) { return sigmoid(x); },
      [](auto dy, auto y) { return dy * y * (1 - y); });
}

Tensor logsigmoid(const Tensor& x) {
  return op_of_input(
      "logsigmoid", x, [](auto x) { return -soft_ramp(-x); },
      [](auto dy, auto x) { return dy * sigmoid(-x); });
}

Tensor softplus(const Tensor& x) {
  return op_of_input(
      "softplus", x, [](auto x) { return soft_ramp(x); },
      [](auto dy, auto x) { return dy * sigmoid(x); });
}

Tensor silu(const Tensor& x) {
  const auto backward = [](auto dy, auto x) {
    const auto gate = sigmoid(x);
    return dy * (gate + gated(x, gate * (1 - gate)));
  };
  return op_of_input("silu", x, [](auto x) { return gated(x, sigmoid(x)); }, backward);
}

Tensor mish(const Tensor& x) {
  const auto backward = [](auto dy, auto x) {
    const auto gate = tanh(soft_ramp(x));
    return dy * (gate + gated(x, (1 - gate * gate) * sigmoid(x)));
  };
  return op_of_input("mish", x, [](auto x) { return gated(x, tanh(soft_ramp(x))); }, backward);
}

Tensor gelu(const Tensor& x) {
  if (!detail::is_wide_float(x.dtype())) return gelu(detail::as_floating(x));
  static constexpr auto slope = [](auto x, auto gate) {
    return gate + bell_height * gated(x, bell(x));
  };
  // The gate costs twice what the rest does, and is y / x wherever neither is out of range.
  static constexpr auto from_result = [](auto dy, auto x, auto y) {
    return dy * slope(x, where(abs(x) < 1e-20, 0.5, where(x > 40, 1, y / x)));
  };
  const auto backward = [x = detail::SavedInput<0>(x)](detail::Upstream dy, const Tensor& y) {
    return detail::creates_graph() ? dy.dy * slope(x.linked(), normal_cdf(x.linked()))
                                   : detail::fused(from_result, dy, x.value, y);
  };
  return detail::record_pointwise(
      "gelu", primitives::map([](auto at) { return gated(at, normal_cdf(at)); }, x),
      wrt(x, backward));
}

Tensor gelu_tanh(const Tensor& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its accuracy in the lower tail.
  static constexpr double linear = 4 * bell_height, cubic = 0.044715 * linear;
  const auto gate_of = [](auto x) { return sigmoid(x * (linear + cubic * x * x)); };
  const auto backward = [=](auto dy, auto x) {
    const auto gate = gate_of(x);
    return dy * (gate + gated(x * (linear + 3 * cubic * x * x), gate * (1 - gate)));
  };
  return op_of_input("gelu_tanh", x, [=](auto x) { return gated(x, gate_of(x)); }, backward);
}

Tensor relu6(const Tensor& x) {
  if (!is_floating(x.dtype())) return clamp(x, 0, 6);
  return detail::op_of_result(
      "relu6", x, [](auto at) { return where(at < 0, 0, where(at > 6, 6, at)); },
      [](auto dy, auto y) { return where((y <= 0) | (y >= 6), 0, dy); });
}

Tensor hardswish(const Tensor& x) {
  return detail::op_of_input(
      "hardswish", x,
      [](auto at) { return where(at <= -3, 0, where(at >= 3, at, at * (at + 3) / 6)); },
      [](auto dy, auto at) { return where(at <= -3, 0, where(at >= 3, dy, dy * (at / 3 + 0.5))); });
}

Tensor glu(const Tensor& x, Size axis) {
  if (x.rank() == 0 || x.size(detail::checked_axis("glu", axis, x)) % 2 != 0)
    detail::fail("glu: axis {} of {} has no two halves", axis, x.shape());
  const auto [values, gates] = chunk<2>(x, axis);
  return values * sigmoid(gates);
}

Tensor dropout(const Tensor& x, double p, bool training, Generator& generator) {
  if (!(p >= 0 && p <= 1)) detail::fail("dropout: the probability {} is outside [0, 1]", p);
  detail::require_floating("dropout", x);
  if (!training || p == 0) return detail::as_computed(x);
  Generator own = detail::for_dropout(generator);
  const Tensor mask = primitives::draw(x.device(), x.shape(), detail::widened(x.dtype()),
                                       detail::Draw::DropoutMask{p}, own);
  generator = Generator(generator.seed(), own.position());
  return x * mask;
}

}  // namespace spool

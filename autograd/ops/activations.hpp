#pragma once

#include <spool/tensor/random.hpp>

/// The functions that go between layers.
namespace spool {

/// `max(x, 0)`.
Tensor relu(const Tensor& x);
/// `x` where that is positive, and otherwise `negative_slope * x`.
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
/// `x` where that is positive, and otherwise `alpha * (exp(x) - 1)`.
Tensor elu(const Tensor& x, double alpha = 1);
/// `1 / (1 + exp(-x))`.
Tensor sigmoid(const Tensor& x);
/// `log(sigmoid(x))`, without underflow.
Tensor logsigmoid(const Tensor& x);
/// `x * sigmoid(x)`.
Tensor silu(const Tensor& x);
/// `x * tanh(softplus(x))`.
Tensor mish(const Tensor& x);
/// `log(1 + exp(x))`.
Tensor softplus(const Tensor& x);
/// `x` times the standard normal's distribution function.
Tensor gelu(const Tensor& x);
/// PyTorch's `gelu(x, approximate="tanh")`.
Tensor gelu_tanh(const Tensor& x);

/// `clamp(x, 0, 6)`, with no gradient at either bound.
Tensor relu6(const Tensor& x);
/// `x * relu6(x + 3) / 6`.
Tensor hardswish(const Tensor& x);
/// The first half of an axis, times the sigmoid of the second.
Tensor glu(const Tensor& x, Size axis = -1);

/// Zeroes each element with probability `p`, and scales the rest by `1 / (1 - p)`.
Tensor dropout(const Tensor& x, double p, bool training = true,
               Generator& generator = default_generator());

}  // namespace spool

#pragma once

#include <optional>

#include <spool/tensor/tensor.hpp>

/// Softmax, and the arithmetic of the normalising layers.
namespace spool {

/// `exp(x) / sum(exp(x))` along an axis. A row of nothing but -inf gives zeros, with a zero
/// gradient.
Tensor softmax(const Tensor& x, Size axis = -1);
/// Its logarithm, without underflow.
Tensor log_softmax(const Tensor& x, Size axis = -1);

/// `(x - mean) / sqrt(variance + epsilon)` over the last axis.
Tensor normalize(const Tensor& x, double epsilon = 1e-5);

/// `normalize` over the trailing axes, which have `shape`; then scaled and shifted, if asked.
Tensor layer_norm(const Tensor& x, const Shape& shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double epsilon = 1e-5);

/// `x / sqrt(mean(x²) + epsilon)` over the trailing axes. By default `epsilon` is that of the
/// dtype.
Tensor rms_norm(const Tensor& x, const Shape& shape, const Tensor& weight = {},
                std::optional<double> epsilon = {});

/// `normalize` over each group of the channels of `[batch, channels, ...]`. `weight` and `bias` are
/// `[channels]`.
Tensor group_norm(const Tensor& x, Size groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double epsilon = 1e-5);

/// What `batch_norm` returns.
struct BatchNormResult {
  /// In the shape of the input.
  Tensor output;
  /// `[channels]`: those that were used.
  Tensor mean, variance;
};

/// `(x - mean) / sqrt(variance + epsilon) * weight + bias` for each channel of `[batch, channels,
/// ...]`. The other four are `[channels]` or undefined. Without a mean and a variance it takes
/// those of `x`, the variance with no correction.
BatchNormResult batch_norm(const Tensor& x, const Tensor& mean = {}, const Tensor& variance = {},
                           const Tensor& weight = {}, const Tensor& bias = {},
                           double epsilon = 1e-5);

}  // namespace spool

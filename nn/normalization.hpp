#pragma once

#include <spool/nn/init.hpp>
#include <spool/nn/visitor.hpp>

/// The width, or the number of channels, may be `infer`.
namespace spool::nn {

/// For `LayerNorm1D` and `GroupNorm`.
struct NormOptions {
  /// Added to the variance.
  double epsilon = 1e-5;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// Draws the first weights.
  Initializer weight_init = init::ones;
  /// Draws the first bias.
  Initializer bias_init = init::zeros;
};

/// `normalize(x) * gamma + beta` over the last axis. Their paths are `weight` and `bias`.
struct LayerNorm1D {
  explicit LayerNorm1D(Size width, const NormOptions& options = {},
                       Location location = Location::here());

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// Shows its fields to a visitor.
  void visit(Visitor& visitor) const {
    visitor("weight", gamma);
    visitor("bias", beta);
  }

  /// The scale and the shift, each `[width]`.
  Parameter gamma, beta;
  /// Added to the variance.
  double epsilon;
};

/// For `RMSNorm`.
struct RMSNormOptions {
  /// By default, the epsilon of the layer's dtype.
  std::optional<double> epsilon = {};
  /// Of the parameters.
  DType dtype = default_dtype();
  /// Draws the first weights.
  Initializer weight_init = init::ones;
};

/// `x / sqrt(mean(x²) + epsilon) * weight` over the last axis.
struct RMSNorm {
  explicit RMSNorm(Size width, const RMSNormOptions& options = {},
                   Location location = Location::here());

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// The scale, `[width]`.
  Parameter weight;
  /// Added to the mean square.
  std::optional<double> epsilon;
  SPOOL_FIELDS(weight)
};

/// Normalises each group of the channels of `[batch, channels, ...]`.
struct GroupNorm {
  GroupNorm(Size group_count, Size channels, const NormOptions& options = {},
            Location location = Location::here());

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// The scale and the shift, each `[channels]`.
  Parameter weight, bias;
  /// The number of groups.
  Size groups;
  /// Added to the variance.
  double epsilon;
  SPOOL_FIELDS(weight, bias)
};

/// For `BatchNorm`.
struct BatchNormOptions {
  /// Added to the variance.
  double epsilon = 1e-5;
  /// The weight of each new batch in the running statistics.
  double momentum = 0.1;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// Draws the first weights.
  Initializer weight_init = init::ones;
  /// Draws the first bias.
  Initializer bias_init = init::zeros;
};

/// Normalises each channel by the batch's statistics while training, which it also averages into
/// its Buffers, and by those in evaluation.
template <int Dimensions>
struct BatchNorm {
  static_assert(Dimensions >= 1 && Dimensions <= 3);
  explicit BatchNorm(Size channels, const BatchNormOptions& options = {},
                     Location location = Location::here());

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// The scale and the shift, each `[channels]`.
  Parameter weight, bias;
  /// What it has seen in training.
  Buffer running_mean, running_var, num_batches_tracked;
  /// Whether it is training.
  Mode mode;
  /// As in the options.
  double epsilon, momentum;
  SPOOL_FIELDS(weight, bias, running_mean, running_var, num_batches_tracked, mode)
};

/// For `[batch, channels]` or `[batch, channels, length]`.
using BatchNorm1d = BatchNorm<1>;
/// For `[batch, channels, height, width]`.
using BatchNorm2d = BatchNorm<2>;
/// For `[batch, channels, depth, height, width]`.
using BatchNorm3d = BatchNorm<3>;

}  // namespace spool::nn

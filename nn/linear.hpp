#pragma once

#include <spool/nn/dropout.hpp>
#include <spool/nn/init.hpp>
#include <spool/nn/normalization.hpp>

/// Each maps `[..., in]` to `[..., out]`. Either width may be `infer`.
namespace spool::nn {

/// For `Linear`.
struct LinearOptions {
  /// Whether there is a bias.
  bool bias = true;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// Draws the first weights.
  Initializer weight_init = init::fan_in_uniform;
  /// By default, uniform in ±1/sqrt(in).
  Initializer bias_init = {};
};

/// `x * weightᵀ + bias`.
struct Linear {
  Linear(Size in, Size out, const LinearOptions& options = {},
         Location location = Location::here());

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// The weight is `[out, in]`, and the bias `[out]`.
  Parameter weight, bias;
  SPOOL_FIELDS(weight, bias)
};

/// For `Affine`.
struct AffineOptions {
  /// The chance that an output is zeroed, while training.
  double dropout = 0;
  /// Scales this layer's share of a dropout rate that a whole model uses.
  double drop_factor = 1;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// Draws the first weights.
  Initializer weight_init = init::xavier_uniform;
  /// Draws the first bias.
  Initializer bias_init = init::zeros;
};

/// A linear map, and then dropout at `dropout * drop_factor`.
struct Affine {
  Affine(Size in, Size out, const AffineOptions& options = {},
         Location location = Location::here());

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// The weight is `[out, in]`, and the bias `[out]`.
  Parameter weight, bias;
  /// It comes last.
  Dropout dropout;
  SPOOL_FIELDS(weight, bias, dropout)
};

/// For `GeluLayer`.
struct GeluLayerOptions {
  /// Adds a LayerNorm1D.
  bool normalize = false;
  /// The chance that an output is zeroed, while training.
  double dropout = 0;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// Draws the first weights.
  Initializer weight_init = init::he_normal;
  /// Draws the first bias.
  Initializer bias_init = init::zeros;
};

/// A linear map and GELU; then LayerNorm1D and dropout, if asked.
struct GeluLayer {
  GeluLayer(Size in, Size out, const GeluLayerOptions& options = {},
            Location location = Location::here());

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// The weight is `[out, in]`, and the bias `[out]`.
  Parameter weight, bias;
  /// Present if asked for.
  std::optional<LayerNorm1D> norm;
  /// It comes last.
  Dropout dropout;
  SPOOL_FIELDS(weight, bias, norm, dropout)
};

}  // namespace spool::nn

#pragma once

#include <spool/nn/dropout.hpp>
#include <spool/nn/init.hpp>
#include <spool/nn/normalization.hpp>

/// Each maps `[..., in]` to `[..., out]`. Either width may be `infer`.
namespace spool::nn {

struct LinearOptions {
  bool bias = true;
  DType dtype = default_dtype();
  Initializer weight_init = init::fan_in_uniform;
  /// By default, uniform in ±1/sqrt(in).
  Initializer bias_init = {};
};

/// `x * weightᵀ + bias`.
struct Linear {
  Linear(Size in, Size out, const LinearOptions& options = {},
         Location location = Location::here());

  Tensor operator()(const Tensor& x) const;

  /// `[out, in]` and `[out]`.
  Parameter weight, bias;
  SPOOL_FIELDS(weight, bias)
};

struct AffineOptions {
  double dropout = 0;
  /// Scales this layer's share of a dropout rate that a whole model uses.
  double drop_factor = 1;
  DType dtype = default_dtype();
  Initializer weight_init = init::xavier_uniform;
  Initializer bias_init = init::zeros;
};

/// A linear map, and then dropout at `dropout * drop_factor`.
struct Affine {
  Affine(Size in, Size out, const AffineOptions& options = {},
         Location location = Location::here());

  Tensor operator()(const Tensor& x) const;

  Parameter weight, bias;
  Dropout dropout;
  SPOOL_FIELDS(weight, bias, dropout)
};

struct GeluLayerOptions {
  bool normalize = false;
  double dropout = 0;
  DType dtype = default_dtype();
  Initializer weight_init = init::he_normal;
  Initializer bias_init = init::zeros;
};

/// A linear map and GELU; then LayerNorm1D and dropout, if asked.
struct GeluLayer {
  GeluLayer(Size in, Size out, const GeluLayerOptions& options = {},
            Location location = Location::here());

  Tensor operator()(const Tensor& x) const;

  Parameter weight, bias;
  std::optional<LayerNorm1D> norm;
  Dropout dropout;
  SPOOL_FIELDS(weight, bias, norm, dropout)
};

}  // namespace spool::nn

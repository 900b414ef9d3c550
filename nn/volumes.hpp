#pragma once

#include <spool/autograd/ops/volumes.hpp>
#include <spool/nn/convolution.hpp>

/// As convolution.hpp, for `[batch, channels, depth, height, width]`.
namespace spool::nn {

struct Conv3dLayerOptions {
  Size3 stride = 1;
  Size3 padding = 0;
  /// For ConvTranspose3d alone.
  Size3 output_padding = 0;
  Size3 dilation = 1;
  Size groups = 1;
  bool bias = true;
  DType dtype = default_dtype();
  Initializer weight_init = init::fan_in_uniform;
  Initializer bias_init = {};
};

struct Conv3d {
  Conv3d(Size in, Size out, Size3 kernel, const Conv3dLayerOptions& layer_options = {},
         Location location = Location::here());
  Tensor operator()(const Tensor& x) const;

  Parameter weight, bias;
  Conv3dOptions options;
  SPOOL_FIELDS(weight, bias)
};

struct ConvTranspose3d {
  ConvTranspose3d(Size in, Size out, Size3 kernel, const Conv3dLayerOptions& layer_options = {},
                  Location location = Location::here());
  Tensor operator()(const Tensor& x) const;

  Parameter weight, bias;
  ConvTranspose3dOptions options;
  SPOOL_FIELDS(weight, bias)
};

using MaxPool3d = detail::Pool<Size3, MaxPool3dOptions, max_pool3d>;
using AvgPool3d = detail::Pool<Size3, AvgPool3dOptions, avg_pool3d>;

}  // namespace spool::nn

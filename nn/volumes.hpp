#pragma once

#include <spool/autograd/ops/volumes.hpp>
#include <spool/nn/convolution.hpp>

/// The layers of the ops for `[batch, channels, depth, height, width]`. The input channels may be
/// `infer`.
namespace spool::nn {

/// For `Conv3d` and `ConvTranspose3d`.
struct Conv3dLayerOptions {
  /// The step between windows.
  Size3 stride = 1;
  /// Zeros on each side. A transposed convolution crops its result by as much instead.
  Size3 padding = 0;
  /// For ConvTranspose3d alone.
  Size3 output_padding = 0;
  /// The step between the elements of a window.
  Size3 dilation = 1;
  /// The channels are cut into this many parts, each with its own filters.
  Size groups = 1;
  /// Whether there is a bias.
  bool bias = true;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// Draws the first weights.
  Initializer weight_init = init::fan_in_uniform;
  /// By default, uniform in ±1/sqrt(the weight's fan-in).
  Initializer bias_init = {};
};

/// `conv3d`, from `in` channels to `out`.
struct Conv3d {
  Conv3d(Size in, Size out, Size3 kernel, const Conv3dLayerOptions& layer_options = {},
         Location location = Location::here());
  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// As the op takes them. The bias may be absent.
  Parameter weight, bias;
  /// What it passes to the op.
  Conv3dOptions options;
  SPOOL_FIELDS(weight, bias)
};

/// `conv_transpose3d`, from `in` channels to `out`.
struct ConvTranspose3d {
  ConvTranspose3d(Size in, Size out, Size3 kernel, const Conv3dLayerOptions& layer_options = {},
                  Location location = Location::here());
  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// As the op takes them. The bias may be absent.
  Parameter weight, bias;
  /// What it passes to the op.
  ConvTranspose3dOptions options;
  SPOOL_FIELDS(weight, bias)
};

/// `max_pool3d`, as a layer.
using MaxPool3d = detail::Pool<Size3, MaxPool3dOptions, max_pool3d>;
/// `avg_pool3d`, as a layer.
using AvgPool3d = detail::Pool<Size3, AvgPool3dOptions, avg_pool3d>;

}  // namespace spool::nn

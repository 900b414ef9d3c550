#pragma once

#include <spool/autograd/ops/convolution.hpp>
#include <spool/nn/init.hpp>
#include <spool/nn/visitor.hpp>

namespace spool::detail {

template <class Sizes, class Margins>
struct ConvLayerOptionsOf {
  /// The step between windows.
  Sizes stride = 1;
  /// Zeros on each side. A transposed convolution crops its result by as much instead.
  Margins padding = 0;
  /// For a transposed convolution alone.
  Sizes output_padding = 0;
  /// The step between the elements of a window.
  Sizes dilation = 1;
  /// The channels are cut into this many parts, each with its own filters.
  Size groups = 1;
  /// Whether there is a bias.
  bool bias = true;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// Draws the first weights.
  Initializer weight_init = nn::init::fan_in_uniform;
  /// By default, uniform in ±1/sqrt(the weight's fan-in).
  Initializer bias_init = {};
};

template <class Kernel, class LayerOptions, class Options, auto& Op>
struct Convolution {
  Convolution(Size in, Size out, Kernel kernel, const LayerOptions& layer_options = {},
              Location location = Location::here());

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// As the op takes them. The bias may be absent.
  Parameter weight, bias;
  /// What it passes to the op.
  Options options;
  SPOOL_FIELDS(weight, bias)
};

template <class Kernel, class Options, Tensor (&Op)(const Tensor&, Kernel, const Options&)>
struct Pool {
  explicit Pool(Kernel size, const Options& pool_options = {}, Location location = Location::here())
      : kernel(size), options(pool_options), location_(location) {}
  /// Applies the layer.
  Tensor operator()(const Tensor& x) const {
    const RunningLayer running(*this, location_);
    return Op(x, kernel, options);
  }

  /// The size of a window.
  Kernel kernel;
  /// What it passes to the op.
  Options options;
  SPOOL_FIELDS()

 private:
  Location location_;
};

}  // namespace spool::detail

/// The layers of the ops with the same names. The input channels may be `infer`.
namespace spool::nn {

/// For the convolutions in one and two dimensions.
using ConvLayerOptions = detail::ConvLayerOptionsOf<Size2, Padding>;

/// `conv1d`, from `[batch, in, length]` to `[batch, out, new length]`.
using Conv1d = detail::Convolution<Size, ConvLayerOptions, ConvOptions, conv1d>;
/// `conv2d`, from `[batch, in, height, width]` to `[batch, out, new height, new width]`.
using Conv2d = detail::Convolution<Size2, ConvLayerOptions, ConvOptions, conv2d>;
/// `conv_transpose1d`, from `in` channels to `out`.
using ConvTranspose1d =
    detail::Convolution<Size, ConvLayerOptions, ConvTransposeOptions, conv_transpose1d>;
/// `conv_transpose2d`, from `in` channels to `out`.
using ConvTranspose2d =
    detail::Convolution<Size2, ConvLayerOptions, ConvTransposeOptions, conv_transpose2d>;

/// `max_pool1d`, as a layer.
using MaxPool1d = detail::Pool<Size, MaxPoolOptions, max_pool1d>;
/// `max_pool2d`, as a layer.
using MaxPool2d = detail::Pool<Size2, MaxPoolOptions, max_pool2d>;
/// `avg_pool1d`, as a layer.
using AvgPool1d = detail::Pool<Size, AvgPoolOptions, avg_pool1d>;
/// `avg_pool2d`, as a layer.
using AvgPool2d = detail::Pool<Size2, AvgPoolOptions, avg_pool2d>;

}  // namespace spool::nn

#pragma once

#include <spool/autograd/ops/convolution.hpp>
#include <spool/nn/init.hpp>
#include <spool/nn/visitor.hpp>

/// The layers of the ops with the same names. The input channels may be `infer`.
namespace spool::nn {

struct ConvLayerOptions {
  Size2 stride = 1;
  Padding padding = 0;
  /// For ConvTranspose2d alone.
  Size2 output_padding = 0;
  Size2 dilation = 1;
  Size groups = 1;
  bool bias = true;
  DType dtype = default_dtype();
  Initializer weight_init = init::fan_in_uniform;
  /// By default, uniform in ±1/sqrt(the weight's fan-in).
  Initializer bias_init = {};
};

struct Conv1d {
  Conv1d(Size in, Size out, Size kernel, const ConvLayerOptions& layer_options = {},
         Location location = Location::here());
  Tensor operator()(const Tensor& x) const;

  Parameter weight, bias;
  ConvOptions options;
  SPOOL_FIELDS(weight, bias)
};

struct Conv2d {
  Conv2d(Size in, Size out, Size2 kernel, const ConvLayerOptions& layer_options = {},
         Location location = Location::here());
  Tensor operator()(const Tensor& x) const;

  Parameter weight, bias;
  ConvOptions options;
  SPOOL_FIELDS(weight, bias)
};

struct ConvTranspose2d {
  ConvTranspose2d(Size in, Size out, Size2 kernel, const ConvLayerOptions& layer_options = {},
                  Location location = Location::here());
  Tensor operator()(const Tensor& x) const;

  Parameter weight, bias;
  ConvTransposeOptions options;
  SPOOL_FIELDS(weight, bias)
};

}  // namespace spool::nn

namespace spool::detail {

template <class Kernel, class Options, Tensor (&Op)(const Tensor&, Kernel, const Options&)>
struct Pool {
  explicit Pool(Kernel size, const Options& pool_options = {}, Location location = Location::here())
      : kernel(size), options(pool_options), location_(location) {}
  Tensor operator()(const Tensor& x) const {
    const RunningLayer running(*this, location_);
    return Op(x, kernel, options);
  }

  Kernel kernel;
  Options options;
  SPOOL_FIELDS()

 private:
  Location location_;
};

}  // namespace spool::detail

namespace spool::nn {

/// Each takes `(kernel, options)`, and keeps them as members of those names.
using MaxPool1d = detail::Pool<Size, MaxPoolOptions, max_pool1d>;
using MaxPool2d = detail::Pool<Size2, MaxPoolOptions, max_pool2d>;
using AvgPool1d = detail::Pool<Size, AvgPoolOptions, avg_pool1d>;
using AvgPool2d = detail::Pool<Size2, AvgPoolOptions, avg_pool2d>;

}  // namespace spool::nn

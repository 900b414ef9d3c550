#pragma once

#include <spool/autograd/ops/resampling.hpp>
#include <spool/nn/visitor.hpp>

namespace spool::detail {

template <class Setting, auto& Op>
struct Resampler {
  explicit Resampler(const Setting& its_setting, Location location = Location::here())
      : setting(its_setting), location_(location) {}
  /// Applies the layer.
  Tensor operator()(const Tensor& x) const {
    const RunningLayer running(*this, location_);
    return Op(x, setting);
  }

  /// The op's second argument.
  Setting setting;
  SPOOL_FIELDS()

 private:
  Location location_;
};

}  // namespace spool::detail

/// Each takes its op's second argument: `Upsample({.scale_factor = {2}})`, `AdaptiveAvgPool2d(1)`.
namespace spool::nn {

/// `interpolate`, as a layer.
using Upsample = detail::Resampler<InterpolateOptions, interpolate>;
/// `pixel_shuffle`, as a layer.
using PixelShuffle = detail::Resampler<Size, pixel_shuffle>;
/// `adaptive_avg_pool1d`, as a layer.
using AdaptiveAvgPool1d = detail::Resampler<Size, adaptive_avg_pool1d>;
/// `adaptive_avg_pool2d`, as a layer.
using AdaptiveAvgPool2d = detail::Resampler<Size2, adaptive_avg_pool2d>;
/// `adaptive_avg_pool3d`, as a layer.
using AdaptiveAvgPool3d = detail::Resampler<Size3, adaptive_avg_pool3d>;
/// `adaptive_max_pool1d`, as a layer.
using AdaptiveMaxPool1d = detail::Resampler<Size, adaptive_max_pool1d>;
/// `adaptive_max_pool2d`, as a layer.
using AdaptiveMaxPool2d = detail::Resampler<Size2, adaptive_max_pool2d>;
/// `adaptive_max_pool3d`, as a layer.
using AdaptiveMaxPool3d = detail::Resampler<Size3, adaptive_max_pool3d>;

}  // namespace spool::nn

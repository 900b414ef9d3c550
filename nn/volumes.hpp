#pragma once

#include <spool/autograd/ops/volumes.hpp>
#include <spool/nn/convolution.hpp>

/// The layers of the ops for `[batch, channels, depth, height, width]`. The input channels may be
/// `infer`.
namespace spool::nn {

/// For `Conv3d` and `ConvTranspose3d`.
using Conv3dLayerOptions = detail::ConvLayerOptionsOf<Size3, Size3>;

/// `conv3d`, from `in` channels to `out`.
using Conv3d = detail::Convolution<Size3, Conv3dLayerOptions, Conv3dOptions, conv3d>;
/// `conv_transpose3d`, from `in` channels to `out`.
using ConvTranspose3d =
    detail::Convolution<Size3, Conv3dLayerOptions, ConvTranspose3dOptions, conv_transpose3d>;

/// `max_pool3d`, as a layer.
using MaxPool3d = detail::Pool<Size3, MaxPool3dOptions, max_pool3d>;
/// `avg_pool3d`, as a layer.
using AvgPool3d = detail::Pool<Size3, AvgPool3dOptions, avg_pool3d>;

}  // namespace spool::nn

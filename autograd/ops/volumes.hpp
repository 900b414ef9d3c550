#pragma once

#include <spool/autograd/ops/convolution.hpp>

/// Convolution and pooling of `[batch, channels, depth, height, width]`. The batch axis may be left
/// out.
namespace spool {

/// A size along each of three axes: `3` or `{1, 3, 3}`.
struct Size3 {
  constexpr Size3(Size all) : depth(all), height(all), width(all) {}
  constexpr Size3(Size planes, Size rows, Size columns)
      : depth(planes), height(rows), width(columns) {}

  /// Along the third last axis.
  Size depth;
  /// Along the second last axis.
  Size height;
  /// Along the last axis.
  Size width;
};

/// For `conv3d`.
using Conv3dOptions = detail::ConvOptionsOf<Size3, Size3>;

/// Slides filters through a volume. `weight` is `[out, in / groups, depth, height, width]`.
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv3dOptions& options = {});

/// For `conv_transpose3d`: those of the convolution that is transposed.
using ConvTranspose3dOptions = detail::ConvTransposeOptionsOf<Size3>;

/// Its transpose. `weight` is `[in, out / groups, depth, height, width]`.
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose3dOptions& options = {});

/// For `max_pool3d`.
using MaxPool3dOptions = detail::MaxPoolOptionsOf<Size3>;

/// The largest element of each window.
Tensor max_pool3d(const Tensor& x, Size3 kernel, const MaxPool3dOptions& options = {});

/// For `avg_pool3d`.
using AvgPool3dOptions = detail::AvgPoolOptionsOf<Size3>;

/// The mean of each window.
Tensor avg_pool3d(const Tensor& x, Size3 kernel, const AvgPool3dOptions& options = {});

}  // namespace spool

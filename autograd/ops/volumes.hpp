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
struct Conv3dOptions {
  /// The step between windows.
  Size3 stride = 1;
  /// Zeros on each side.
  Size3 padding = 0;
  /// The step between the elements of a window.
  Size3 dilation = 1;
  /// The channels are cut into this many parts, each with its own filters.
  Size groups = 1;
};

/// Slides filters through a volume. `weight` is `[out, in / groups, depth, height, width]`.
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv3dOptions& options = {});

/// For `conv_transpose3d`: those of the convolution that is transposed.
struct ConvTranspose3dOptions {
  /// The step between windows.
  Size3 stride = 1;
  /// Cropped from each side of the result.
  Size3 padding = 0;
  /// Extra size on one side of the result.
  Size3 output_padding = 0;
  /// The channels are cut into this many parts, each with its own filters.
  Size groups = 1;
  /// The step between the elements of a window.
  Size3 dilation = 1;
};

/// Its transpose. `weight` is `[in, out / groups, depth, height, width]`.
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose3dOptions& options = {});

/// For `max_pool3d`.
struct MaxPool3dOptions {
  /// The step between windows; by default, the kernel's size.
  std::optional<Size3> stride = {};
  /// On each side. It is never the maximum.
  Size3 padding = 0;
  /// The step between the elements of a window.
  Size3 dilation = 1;
  /// Keeps a last window that overhangs the input.
  bool ceil_mode = false;
};

/// The largest element of each window.
Tensor max_pool3d(const Tensor& x, Size3 kernel, const MaxPool3dOptions& options = {});

/// For `avg_pool3d`.
struct AvgPool3dOptions {
  /// The step between windows; by default, the kernel's size.
  std::optional<Size3> stride = {};
  /// Zeros on each side.
  Size3 padding = 0;
  /// Keeps a last window that overhangs the input.
  bool ceil_mode = false;
  /// Whether those zeros count toward the mean.
  bool count_include_pad = true;
  /// Divides each sum in place of the count.
  std::optional<Size> divisor_override = {};
};

/// The mean of each window.
Tensor avg_pool3d(const Tensor& x, Size3 kernel, const AvgPool3dOptions& options = {});

}  // namespace spool

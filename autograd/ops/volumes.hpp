#pragma once

#include <spool/autograd/ops/convolution.hpp>

/// As convolution.hpp, for `[batch, channels, depth, height, width]`.
namespace spool {

/// A size along each of three axes: `3` or `{1, 3, 3}`.
struct Size3 {
  constexpr Size3(Size all) : depth(all), height(all), width(all) {}
  constexpr Size3(Size planes, Size rows, Size columns)
      : depth(planes), height(rows), width(columns) {}

  Size depth;
  Size height;
  Size width;
};

struct Conv3dOptions {
  Size3 stride = 1;
  Size3 padding = 0;
  Size3 dilation = 1;
  Size groups = 1;
};

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv3dOptions& options = {});

struct ConvTranspose3dOptions {
  Size3 stride = 1;
  Size3 padding = 0;
  Size3 output_padding = 0;
  Size groups = 1;
  Size3 dilation = 1;
};

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose3dOptions& options = {});

struct MaxPool3dOptions {
  std::optional<Size3> stride = {};
  Size3 padding = 0;
  Size3 dilation = 1;
  bool ceil_mode = false;
};

Tensor max_pool3d(const Tensor& x, Size3 kernel, const MaxPool3dOptions& options = {});

struct AvgPool3dOptions {
  std::optional<Size3> stride = {};
  Size3 padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<Size> divisor_override = {};
};

Tensor avg_pool3d(const Tensor& x, Size3 kernel, const AvgPool3dOptions& options = {});

}  // namespace spool

#pragma once

#include <spool/autograd/ops/volumes.hpp>

/// Changing the grid of `[batch, channels, sizes...]`, with one to three sizes.
namespace spool {

/// Any of `linear`, `bilinear` and `trilinear` suits any rank.
enum class Interpolation : std::uint8_t {
  nearest,
  linear,
  bicubic,
  bilinear = linear,
  trilinear = linear
};

struct InterpolateOptions {
  /// Give one of these two, with a number for each axis or one for all.
  Shape size = {};
  std::vector<double> scale_factor = {};
  Interpolation mode = Interpolation::nearest;
  /// Matches the centres of the corner pixels, not their outer edges.
  bool align_corners = false;
};

Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

enum class GridPadding : std::uint8_t { zeros, border, reflection };

struct GridSampleOptions {
  Interpolation mode = Interpolation::linear;
  GridPadding padding_mode = GridPadding::zeros;
  bool align_corners = false;
};

/// `[batch, channels, sizes of the grid...]`: `x` read at the points of `[batch, sizes..., 2 or
/// 3]`. A point is `(x, y)` or `(x, y, z)`, so the width comes first, and the image spans [-1, 1].
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

/// Pooling to a given size, by windows that may overlap. The batch axis may be left out.
Tensor adaptive_avg_pool1d(const Tensor& x, Size size);
Tensor adaptive_avg_pool2d(const Tensor& x, Size2 size);
Tensor adaptive_avg_pool3d(const Tensor& x, Size3 size);
Tensor adaptive_max_pool1d(const Tensor& x, Size size);
Tensor adaptive_max_pool2d(const Tensor& x, Size2 size);
Tensor adaptive_max_pool3d(const Tensor& x, Size3 size);

/// `[..., channels * factor², height, width]` as `[..., channels, height * factor, width *
/// factor]`.
Tensor pixel_shuffle(const Tensor& x, Size factor);

}  // namespace spool

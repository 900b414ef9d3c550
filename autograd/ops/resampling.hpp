#pragma once

#include <spool/autograd/ops/volumes.hpp>

/// Changing the grid of `[batch, channels, sizes...]`, with one to three sizes.
namespace spool {

/// How a point between pixels is read. Any of `linear`, `bilinear` and `trilinear` suits any rank.
// NOLINTNEXTLINE(readability-enum-initial-value)
enum class Interpolation : std::uint8_t {
  /// One pixel.
  nearest,
  /// From two pixels along each axis.
  linear,
  /// From four pixels along each axis.
  bicubic,
  /// The same as `linear`.
  bilinear = linear,
  /// The same as `linear`.
  trilinear = linear,
};

/// For `interpolate`.
struct InterpolateOptions {
  /// The new sizes: one for each axis, or one for all. Give this or `scale_factor`.
  Shape size = {};
  /// The new sizes over the old, likewise.
  std::vector<double> scale_factor = {};
  /// How a point between pixels is read.
  Interpolation mode = Interpolation::nearest;
  /// Matches the centres of the corner pixels, not their outer edges.
  bool align_corners = false;
};

/// Resizes a signal, an image or a volume.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

/// What `grid_sample` reads outside the image.
enum class GridPadding : std::uint8_t {
  /// Zero.
  zeros,
  /// The nearest pixel on the edge.
  border,
  /// A mirror image.
  reflection,
};

/// For `grid_sample`.
struct GridSampleOptions {
  /// How a point between pixels is read.
  Interpolation mode = Interpolation::linear;
  /// What is read outside the image.
  GridPadding padding_mode = GridPadding::zeros;
  /// -1 and 1 are the centres of the corner pixels, not their outer edges.
  bool align_corners = false;
};

/// `[batch, channels, sizes of the grid...]`: `x` read at the points of `[batch, sizes..., 2 or
/// 3]`. A point is `(x, y)` or `(x, y, z)`, so the width comes first, and the image spans [-1, 1].
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

/// Means of windows, which may overlap, that give this size. The batch axis may be left out.
Tensor adaptive_avg_pool1d(const Tensor& x, Size size);
/// The same over an image.
Tensor adaptive_avg_pool2d(const Tensor& x, Size2 size);
/// The same over a volume.
Tensor adaptive_avg_pool3d(const Tensor& x, Size3 size);
/// The largest elements of such windows.
Tensor adaptive_max_pool1d(const Tensor& x, Size size);
/// The same over an image.
Tensor adaptive_max_pool2d(const Tensor& x, Size2 size);
/// The same over a volume.
Tensor adaptive_max_pool3d(const Tensor& x, Size3 size);

/// `[..., channels * factor², height, width]` as `[..., channels, height * factor, width *
/// factor]`.
Tensor pixel_shuffle(const Tensor& x, Size factor);

}  // namespace spool

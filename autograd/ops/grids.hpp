#pragma once

#include <spool/tensor/tensor.hpp>

/// The coordinates of regular grids.
namespace spool {

/// Which axis of a grid each coordinate runs along.
enum class GridIndexing : std::uint8_t {
  /// The `k`th runs along axis `k`.
  ij,
  /// The same, but the first two are swapped, as for a plot.
  xy,
};

/// Each of some vectors, repeated over the grid that they span, as a view.
std::vector<Tensor> meshgrid(TensorList vectors, GridIndexing indexing = GridIndexing::ij);

/// For `affine_grid`.
struct AffineGridOptions {
  /// As for `grid_sample`, which should be given the same.
  bool align_corners = false;
};

/// The grid with which `grid_sample` makes a result of this `[batch, channels, sizes...]`, by
/// moving each of its points by `[batch, 2, 3]` or, in a volume, by `[batch, 3, 4]`.
Tensor affine_grid(const Tensor& theta, const Shape& size, const AffineGridOptions& options = {});

}  // namespace spool

#pragma once

#include <spool/tensor/kernels/fused/program.hpp>

namespace spool::kernels::fused {

/// Whether a tile can hold all of some axes, as it must to use a reduction over them at once.
bool fits_a_tile(const Shape& shape, AxisSet axes);

/// The order of the loops, from the outermost. It follows the memory of a leaf that fills the
/// shape.
Axes loop_order(const Program& program);

/// A loop over one axis, and over those around it that every array lets it run on into.
struct Dimension {
  Size tiles() const { return divide_up(size, extent); }

  Size axis;
  Size size;
  /// How much of it a tile covers.
  Size extent;
};

/// From the innermost. At most one has an extent that does not divide its size.
using Tiling = Vector<Dimension>;

/// `leaves` stand for the program's own.
Tiling tiling_for(const Program& program, const Axes& order, std::span<const Tensor> leaves);

}  // namespace spool::kernels::fused

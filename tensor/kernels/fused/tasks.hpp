#pragma once

#include <optional>

#include <spool/tensor/kernels/fused/step.hpp>

namespace spool::kernels::fused {

/// A program's value, as it is computed for one tile. It varies only along axes that the tile has
/// more than one position of.
struct Task : Value {
  /// Of a leaf, a constant or an output. The others get a dense buffer if they need one.
  std::optional<Place> home{};
  /// It differs from tile to tile. The others are computed once.
  bool moves = false;
  /// It is an instruction of generated code.
  bool is_generated = false;
  /// A copy that combines its operand with what its home holds, by the `reducer`.
  bool accumulates = false;
};

/// Where an output goes. If it `accumulates`, each tile gives only a part of its reduction.
struct Destination {
  Place place;
  bool accumulates;
};

/// The strides of a buffer for a value that varies along `axes` of a tile.
Strides dense_strides(const Shape& shape, const Tiling& tile, AxisSet axes);

/// Spells out the copies and folds that a program needs on tiles of one size. `homes` has the place
/// of each of its values that is a leaf or a constant.
Vector<Task> tasks_for(const Program& program, const Tiling& tile, bool generates,
                       std::span<const std::optional<Place>> homes,
                       std::span<const Destination> destinations);

}  // namespace spool::kernels::fused

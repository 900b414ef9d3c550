#pragma once

#include <spool/tensor/kernels/fused/generator.hpp>
#include <spool/tensor/kernels/fused/rows.hpp>
#include <spool/tensor/kernels/fused/tiling.hpp>

namespace spool::kernels::fused {

/// Where a value's elements are, for any tile: `offset` bytes after one of the pointers that the
/// tile comes with.
struct Place {
  std::size_t pointer;
  Size offset;
  DType dtype;
  /// Along the program's axes.
  Strides strides;
};

/// One loop over a tile, or over the `axes` of it along which its result varies. The result comes
/// first among its `places`.
class Step {
 public:
  using Places = std::span<const Place>;

  static Step of_rows(RowKernel kernel, const Tiling& tile, AxisSet axes, Places places);
  /// Here the places are the routine's arguments.
  static Step of_code(std::shared_ptr<Generated> code, const Tiling& tile, AxisSet axes,
                      Places places);
  /// One of the two is dense.
  static Step of_copy(const Tiling& tile, AxisSet axes, Places places);
  /// Both are dense.
  static Step of_fold(Reducer reducer, const AroundAxes& around, Places places);

  void run(std::span<std::byte* const> pointers) const;

  bool flushes_denormals = false;

 private:
  /// With `has_rows`, each place's elements are contiguous along a row, or all the same.
  Step(const Tiling& tile, AxisSet axes, Places places, bool has_rows);

  /// It takes the start of each place in one plane of rows, and may change those.
  void (*kernel_)(const Step&, std::byte** starts) = nullptr;
  // What each kind of kernel needs. A closure would call `malloc` at every step.
  RowKernel row_kernel_ = nullptr;
  std::shared_ptr<Generated> code_;
  Reducer reducer_{};
  AroundAxes around_{{}, 0};

  DType dtype_;
  Size rows_ = 1, columns_ = 1;
  Vector<std::size_t> pointers_;
  /// In bytes. There is an offset for each place in each plane.
  Vector<Size> offsets_, row_steps_, column_steps_;
};

}  // namespace spool::kernels::fused

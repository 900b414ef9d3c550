#pragma once

#include <spool/tensor/kernels/fused/tasks.hpp>

namespace spool::kernels::fused {

/// The loops that do some tasks, and the buffers between them.
struct Plan {
  /// The buffers lie after pointer number `scratch`. Nothing, if code could not be generated.
  static std::optional<Plan> of(Vector<Task> tasks, const Shape& shape, const Tiling& tile,
                                std::size_t scratch);

  Vector<Step> once, for_each_tile;
  Size scratch_bytes = 0;
};

}  // namespace spool::kernels::fused

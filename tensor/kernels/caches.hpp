#pragma once

#include <spool/tensor/shape.hpp>

namespace spool::kernels {

inline constexpr Size cache_line_bytes = 64;

/// The sizes of one core's data caches, in bytes.
struct Caches {
  Size first_level;
  Size second_level;
};

const Caches& caches();

}  // namespace spool::kernels

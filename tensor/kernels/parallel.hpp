#pragma once

#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/shape.hpp>

namespace spool::kernels {

inline constexpr int max_threads = 256;

/// The least work, in simple operations on one element, that repays waking another thread.
inline constexpr Size parallel_grain = Size{1} << 15;

/// Into how many parts to cut `count` items that each take `cost` simple operations.
Size part_count(Size count, Size cost);

/// Calls `body(part)` for each part, on the pool if it is free and otherwise on this thread.
void run_parts(Size parts, detail::FunctionRef<void(Size)> body);

/// Calls `body` on this thread, and on each of the pool's that is free to run it within a moment.
void run_on_each_thread(void (*body)());

/// Calls `body(begin, end)` on ranges that cover `count` items. The ranges depend on the sizes and
/// on `num_threads()` alone, so results repeat bit for bit.
template <class Body>
void parallel_for(Size count, Size cost, const Body& body) {
  const Size parts = count * cost < 2 * parallel_grain ? 1 : part_count(count, cost);
  if (parts > 1) {
    run_parts(parts, [&](Size part) { body(count * part / parts, count * (part + 1) / parts); });
  } else if (count > 0) {
    body(Size{0}, count);
  }
}

}  // namespace spool::kernels

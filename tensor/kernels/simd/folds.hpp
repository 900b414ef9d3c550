#pragma once

#include <algorithm>

#include <spool/tensor/kernels/simd/lanes.hpp>

namespace spool::kernels {

/// Combines `term` of every vector of the rows, starting from `identity`.
template <class T, class... More>
[[gnu::always_inline]] inline Lanes<T> fold_row(const auto& combine, T identity, const auto& term,
                                                Size count, const T* row, const More*... more) {
  using V = Lanes<T>;
  const V last = term(V::load_last(row, count), V::load_last(more, count)...);
  // Independent totals hide the latency of `combine`.
  std::array totals{where(V::new_in_last(count), last, V::all(identity)), V::all(identity),
                    V::all(identity), V::all(identity)};
  Size i = 0;
  for (; i + 4 * V::width < count;) {
#pragma GCC unroll 4
    for (V& total : totals) {
      total = combine(total, term(V::load(row + i), V::load(more + i)...));
      i += V::width;
    }
  }
  for (; i + V::width < count; i += V::width) {
    totals[1] = combine(totals[1], term(V::load(row + i), V::load(more + i)...));
  }
  return combine(combine(totals[0], totals[1]), combine(totals[2], totals[3]));
}

/// The sum of `term` over rows of any length. Blocks are added in double, to keep long sums exact.
template <class T, class... More>
[[gnu::always_inline]] inline double sum_row(const auto& term, Size count, const T* row,
                                             const More*... more) {
  constexpr Size block = 1024;
  double total = 0;
  for (Size i = 0; i < count; i += block) {
    total +=
        fold_row(std::plus{}, T{0}, term, std::min(block, count - i), row + i, (more + i)...).sum();
  }
  return total;
}

/// It may pass over a NaN, which is left to show itself in the sum of a softmax.
template <class T>
[[gnu::always_inline]] inline T largest_in_row(const T* row, Size count) {
  const auto larger = [](Lanes<T> a, Lanes<T> b) { return where(a > b, a, b); };
  return fold_row(larger, -Lanes<T>::infinity, [](auto x) { return x; }, count, row).fold(larger);
}

/// What to subtract from a row before exponentiating it.
template <class T>
T shift_for(T largest) {
  return largest == -Lanes<T>::infinity ? 0 : largest;
}

}  // namespace spool::kernels

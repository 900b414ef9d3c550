#include <algorithm>
#include <cmath>

#include <spool/tensor/kernels/indexing/ordering.hpp>
#include <spool/tensor/kernels/parallel.hpp>

namespace spool::kernels {
namespace {

/// Calls `body(line, length, stride, positions)` on each line along `axis`. The `count` positions
/// that it writes have the same stride.
Tensor map_lines(const Tensor& x, Size axis, Size count, const auto& body) {
  const Tensor in = packed(converted(x, detail::widened(detail::promoted(x.dtype(), DType::i64))));
  const AroundAxes around(x.shape(), axis);
  Shape shape = x.shape();
  if (!shape.empty()) shape[axis] = count;
  Tensor result = uninitialized(shape, DType::i64);
  with_number(in.dtype(), [&]<class T>(T) {
    parallel_for(around.outer * around.inner, 4 * around.size, [&](Size begin, Size end) {
      for (Size line = begin; line < end; ++line) {
        const Size outer = line / around.inner, inner = line % around.inner;
        body(elements<T>(in) + outer * around.size * around.inner + inner, around.size,
             around.inner, writable<Size>(result) + outer * count * around.inner + inner);
      }
    });
  });
  return result;
}

}  // namespace

Tensor sorted_positions(const Tensor& x, Size axis, Order order, detail::Ranks ranks) {
  return map_lines(
      x, axis, ranks.count, [&]<class T>(const T* line, Size length, Size stride, Size* out) {
        using Item = std::pair<T, Size>;
        const auto less = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
        const auto precedes = [&](const Item& a, const Item& b) {
          if (less(a.first, b.first)) return order == Order::ascending;
          if (less(b.first, a.first)) return order == Order::descending;
          return a.second < b.second;
        };
        detail::pool::Vector<Item> items(length);
        for (Size i = 0; i < length; ++i) items[i] = {line[i * stride], i};
        const auto first = items.begin() + ranks.first, last = first + ranks.count;
        if (ranks.first > 0) std::nth_element(items.begin(), first, items.end(), precedes);
        std::nth_element(first, last, items.end(), precedes);
        std::sort(first, last, precedes);
        for (Size i = 0; i < ranks.count; ++i) out[i * stride] = first[i].second;
      });
}

Tensor first_position(const Tensor& x, Size axis, Order order) {
  return map_lines(x, axis, 1, [&]<class T>(const T* line, Size length, Size stride, Size* out) {
    Size best = 0;
    for (Size i = 1; i < length && !std::isnan(line[best * stride]); ++i) {
      const T value = line[i * stride], leader = line[best * stride];
      if (std::isnan(value) || (order == Order::ascending ? value < leader : value > leader))
        best = i;
    }
    *out = best;
  });
}

Tensor running_leaders(const Tensor& x, Size axis) {
  return map_lines(x, axis, AroundAxes(x.shape(), axis).size,
                   [&]<class T>(const T* line, Size length, Size stride, Size* out) {
                     for (Size i = 0, best = 0; i < length; ++i) {
                       if (const T value = line[i * stride];
                           value >= line[best * stride] || std::isnan(value))
                         best = i;
                       out[i * stride] = best;
                     }
                   });
}

}  // namespace spool::kernels

// The primitives that work along lines of elements.

#include <spool/tensor/backends/reference/values.hpp>

namespace spool::detail::reference {
namespace {

/// In which sums of `T` are kept.
template <class T>
using Total = std::conditional_t<std::integral<T>, T, long double>;

/// Calls `body(line of x, line of the result)` for the lines along `axis`, of which the result has
/// `count` elements.
template <class Result, class T>
Flat<Result> along_lines(const Tensor& x, Size axis, Size count, const auto& body) {
  const Shape shape = resized(x.shape(), axis, count);
  Flat<Result> result = blank<Result>(shape);
  if (result.size() == 0) return result;
  const auto lines = around(values_of<T>(x), x.shape(), axis);
  auto results = around(result, shape, axis);
  for (std::size_t outer = 0; outer < lines.shape(0); ++outer) {
    for (std::size_t inner = 0; inner < lines.shape(2); ++inner)
      xt::view(results, outer, xt::all(), inner) =
          body(Flat<T>(xt::view(lines, outer, xt::all(), inner)));
  }
  return result;
}

template <class T>
Total<T> reduction(Reducer reducer, const Flat<T>& line) {
  if (reducer == Reducer::sum) return xt::sum<Total<T>>(line)();
  if (xt::any(xt::not_equal(line, Flat<T>(line))))
    return std::numeric_limits<Total<T>>::quiet_NaN();
  // xtensor's own maximum of -inf is the lowest finite number.
  return reducer == Reducer::maximum ? std::ranges::max(line.storage())
                                     : std::ranges::min(line.storage());
}

}  // namespace

Tensor Reference::reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape) {
  const DType dtype = x.dtype() == DType::boolean ? DType::i64 : x.dtype();
  if (x.numel() == 0) {
    const double identity = reducer == Reducer::maximum ? -HUGE_VAL : HUGE_VAL;
    return filled(shape, reducer == Reducer::sum || shape.numel() == 0 ? 0 : identity, dtype);
  }
  Axes order = axes_but(x.rank(), axes);
  for (const Size axis : axes_but(x.rank(), ~axes)) order.push_back(axis);
  const Tensor rows = reshaped(permuted(x, order), {shape.numel(), x.numel() / shape.numel()});
  return with_held(dtype, [&]<class T>(T) {
    const auto of_row = [=](const Flat<T>& row) { return reduction(reducer, row); };
    return rounded(along_lines<Total<T>, T>(rows, 1, 1, of_row), shape, dtype);
  });
}

Tensor Reference::running_sums(const Tensor& x, Size axis) {
  return with_held(x.dtype(), [&]<class T>(T) {
    const auto sums = [](const Flat<T>& line) -> Flat<Total<T>> {
      return xt::cumsum<Total<T>>(line);
    };
    return rounded(along_lines<Total<T>, T>(x, axis, AroundAxes(x.shape(), axis).size, sums),
                   x.shape(), x.dtype());
  });
}

Tensor Reference::sorted_positions(const Tensor& x, Size axis, Order order, Ranks ranks) {
  return with_held(x.dtype(), [&]<class T>(T) {
    // xtensor's argsort is not stable.
    const auto leaders = [=](const Flat<T>& line) -> Flat<Size> {
      const auto key = [&](Size i) {
        return std::pair(std::isnan(line[i]), std::isnan(line[i]) ? T{} : line[i]);
      };
      Flat<Size> positions = xt::arange<Size>(std::ssize(line));
      std::sort(positions.begin(), positions.end(), [&](Size a, Size b) {
        if (key(a) == key(b)) return a < b;
        return order == Order::ascending ? key(a) < key(b) : key(b) < key(a);
      });
      return xt::view(positions, xt::range(ranks.first, ranks.first + ranks.count));
    };
    return holding(along_lines<Size, T>(x, axis, ranks.count, leaders),
                   resized(x.shape(), axis, ranks.count), DType::i64);
  });
}

}  // namespace spool::detail::reference

#include <algorithm>
#include <cmath>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/pointwise/map.hpp>
#include <spool/tensor/kernels/reductions/reduce.hpp>
#include <spool/tensor/kernels/reductions/rows.hpp>
#include <spool/tensor/kernels/simd/folds.hpp>

namespace spool::kernels {
namespace {

constexpr auto itself = [](auto x) { return x; };

/// Calls `body(index, width, out, in...)` on each row of inputs that have one shape.
template <class Body>
Tensor map_rows(const Body& body, const Tensor& first, const std::same_as<Tensor> auto&... rest) {
  Tensor result = uninitialized(first.shape(), first.dtype());
  if (result.numel() == 0) return result;
  const Size width = first.rank() == 0 ? 1 : first.size(-1);
  [&](const auto&... inputs) {
    with_float(first.dtype(), [&]<class T>(T) {
      parallel_for(result.numel() / width, 3 * width,
                   [&](Size begin, Size end) __attribute__((flatten)) {
                     for (Size row = begin; row < end; ++row) {
                       body(row, width, writable<T>(result) + row * width,
                            (elements<T>(inputs) + row * width)...);
                     }
                   });
    });
  }(packed(first), packed(rest)...);
  return result;
}

/// Short rows that do not lie together go faster a whole tensor at a time, across the rows.
class AcrossRows {
 public:
  static bool suits(const Tensor& x) {
    return x.rank() > 1 && x.size(-1) > 1 && x.size(-1) <= 4 * short_row &&
           x.numel() >= short_row * x.size(-1) && strides_of(x)[-1] >= short_row;
  }

  explicit AcrossRows(const Tensor& x)
      : order_(memory_order(x)), axis_(std::ranges::find(order_, x.rank() - 1) - order_.begin()) {}

  /// In the order of memory, and back.
  Tensor laid_out(const Tensor& x) const { return permuted(x, order_); }
  Tensor restored(const Tensor& x) const { return permuted(x, inverse_of(order_)); }

  Tensor reduced(Reducer reducer, const Tensor& x) const {
    return reduce(reducer, x, AxisSet().set(axis_), detail::resized(x.shape(), axis_, 1));
  }

  /// What to subtract from each row before exponentiating it.
  Tensor shifts(const Tensor& x) const {
    return map_blocks([](auto top) { return where(top == -HUGE_VAL, 0, top); },
                      reduced(Reducer::maximum, x));
  }

 private:
  Axes order_;
  Size axis_;
};

constexpr auto decay_below = [](auto value, auto shift) { return decay(value - shift); };

/// Returns the scale.
template <class T>
T normalize_row(const T* in, Size width, double epsilon, T* out) {
  // Measuring from the first element keeps a large common offset out of the sums.
  const double share = 1 / static_cast<double>(width);
  const auto origin = Lanes<T>::all(in[0]);
  const Lanes<T> mean = share * sum_row([=](auto value) { return value - origin; }, width, in);
  const auto centered = [=](auto value) { return (value - origin) - mean; };
  const double variance =
      share * sum_row([=](auto value) { return centered(value) * centered(value); }, width, in);
  const T scale = 1 / std::sqrt(static_cast<T>(variance + epsilon));
  map_row([=](auto value) { return centered(value) * scale; }, width, std::array{out}, in);
  return scale;
}

/// The same for a row whose squares may be out of range.
template <class T>
[[gnu::noinline]] T normalize_extreme_row(const T* in, Size width, double epsilon, T* out) {
  if (epsilon > 0 && std::all_of(in, in + width, [&](T value) { return value - in[0] == 0; })) {
    std::fill_n(out, width, T{0});
    return static_cast<T>(1 / std::sqrt(epsilon));
  }
  double unit = std::sqrt(epsilon);
  for (Size i = 0; i < width; ++i) unit = std::max<double>(unit, std::abs(in[i]));
  unit = unit > 0 && std::isfinite(unit) ? std::ldexp(1.0, std::ilogb(unit)) : 1;
  const Scratch<T> scaled(width);
  for (Size i = 0; i < width; ++i) scaled[i] = static_cast<T>(in[i] / unit);
  return static_cast<T>(normalize_row(scaled.data(), width, epsilon / unit / unit, out) / unit);
}

}  // namespace

Tensor softmax_rows(const Tensor& x) {
  if (AcrossRows::suits(x)) {
    const AcrossRows across(x);
    const Tensor in = across.laid_out(x), terms = map_blocks(decay_below, in, across.shifts(in));
    map_over(std::multiplies{}, terms,
             map_blocks([](auto total) { return where(total == 0, 0, 1 / total); },
                        across.reduced(Reducer::sum, terms)));
    return across.restored(terms);
  }
  const auto body = []<class T>(Size, Size width, T* out, const T* in) {
    const auto shift = Lanes<T>::all(shift_for(largest_in_row(in, width)));
    map_row([=](auto value) { return decay(value - shift); }, width, std::array{out}, in);
    const double total = sum_row(itself, width, out);
    const Lanes<T> scale = total == 0 ? 0 : 1 / total;
    map_row([=](auto value) { return value * scale; }, width, std::array{out}, out);
  };
  return map_rows(body, x);
}

Tensor log_softmax_rows(const Tensor& x) {
  if (AcrossRows::suits(x)) {
    const AcrossRows across(x);
    const Tensor in = across.laid_out(x), shifts = across.shifts(in);
    const Tensor logs =
        map_blocks([](auto total) { return where(total == 0, 0, log(total)); },
                   across.reduced(Reducer::sum, map_blocks(decay_below, in, shifts)));
    return across.restored(map_blocks(
        [](auto value, auto shift, auto log_total) { return (value - shift) - log_total; }, in,
        shifts, logs));
  }
  const auto body = []<class T>(Size, Size width, T* out, const T* in) {
    const auto shift = Lanes<T>::all(shift_for(largest_in_row(in, width)));
    const double total = sum_row([=](auto value) { return decay(value - shift); }, width, in);
    const Lanes<T> log_total = total == 0 ? 0 : std::log(total);
    map_row([=](auto value) { return (value - shift) - log_total; }, width, std::array{out}, in);
  };
  return map_rows(body, x);
}

Tensor softmax_rows_backward(const Tensor& dy, const Tensor& y) {
  if (AcrossRows::suits(y)) {
    const AcrossRows across(y);
    const Tensor shares = across.laid_out(y), seeds = across.laid_out(dy);
    return across.restored(
        map_blocks([](auto p, auto d, auto expected) { return p * (d - expected); }, shares, seeds,
                   across.reduced(Reducer::sum, map_blocks(std::multiplies{}, shares, seeds))));
  }
  const auto body = []<class T>(Size, Size width, T* out, const T* dy_row, const T* y_row) {
    const Lanes<T> expected = sum_row(std::multiplies{}, width, dy_row, y_row);
    map_row([=](auto d, auto p) { return p * (d - expected); }, width, std::array{out}, dy_row,
            y_row);
  };
  return map_rows(body, dy, y);
}

Tensor label_losses(const Tensor& log_probabilities, const Tensor& labels, Size ignored) {
  const Size classes = log_probabilities.size(-1);
  const Tensor table = packed(log_probabilities);
  const Tensor columns = packed(labels);
  Tensor result = uninitialized(labels.shape(), table.dtype());
  with_float(table.dtype(), [&]<class T>(T) {
    for (Size row = 0; row < result.numel(); ++row) {
      const Size label = elements<Size>(columns)[row];
      if (label != ignored && (label < 0 || label >= classes)) {
        detail::fail("cross_entropy: the label {} is outside [0, {})", label, classes);
      }
      writable<T>(result)[row] = label == ignored ? 0 : -elements<T>(table)[row * classes + label];
    }
  });
  return result;
}

Tensor cross_entropy_backward(const Tensor& dy, const Tensor& log_probabilities,
                              const Tensor& labels, Size ignored) {
  const Tensor weights = packed(dy);
  const Tensor columns = packed(labels);
  const auto body = [&]<class T>(Size row, Size width, T* out, const T* in) {
    const Size label = elements<Size>(columns)[row];
    if (label == ignored) {
      std::fill_n(out, width, T{0});
      return;
    }
    const T weight = elements<T>(weights)[row];
    map_row([=](auto value) { return decay(value) * weight; }, width, std::array{out}, in);
    out[label] -= weight;
  };
  return map_rows(body, log_probabilities);
}

detail::Normalized normalize_rows(const Tensor& x, double epsilon) {
  Shape shape = x.shape();
  if (!shape.empty()) shape[-1] = std::min<Size>(shape[-1], 1);
  Tensor scales = uninitialized(shape, x.dtype());
  const auto body = [&]<class T>(Size row, Size width, T* out, const T* in) {
    T scale = normalize_row(in, width, epsilon, out);
    if (!(scale > std::sqrt(std::numeric_limits<T>::min()) &&
          scale < std::sqrt(std::numeric_limits<T>::max()) / 1e4)) [[unlikely]]
      scale = normalize_extreme_row(in, width, epsilon, out);
    writable<T>(scales)[row] = scale;
  };
  Tensor value = map_rows(body, x);
  return {std::move(value), std::move(scales)};
}

Tensor normalize_rows_backward(const Tensor& dy, const Tensor& y, const Tensor& scale) {
  const Tensor scales = packed(scale);
  const auto body = [&]<class T>(Size row, Size width, T* out, const T* dy_row, const T* y_row) {
    const double share = 1 / static_cast<double>(width);
    const Lanes<T> mean = share * sum_row(itself, width, dy_row);
    const Lanes<T> along_y = share * sum_row(std::multiplies{}, width, dy_row, y_row);
    const auto factor = Lanes<T>::all(elements<T>(scales)[row]);
    map_row([=](auto d, auto value) { return factor * (d - mean - value * along_y); }, width,
            std::array{out}, dy_row, y_row);
  };
  return map_rows(body, dy, y);
}

}  // namespace spool::kernels

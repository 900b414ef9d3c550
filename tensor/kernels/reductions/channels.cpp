#include <spool/tensor/kernels/pointwise/map.hpp>
#include <spool/tensor/kernels/reductions/channels.hpp>
#include <spool/tensor/kernels/reductions/reduce.hpp>
#include <spool/tensor/kernels/simd/folds.hpp>
#include <spool/tensor/layout/memory_order.hpp>

namespace spool::kernels {
namespace {

template <class T>
struct Operand {
  const T *values, *origin;
};

/// `totals` is `[2, channels]`. These add the planes [begin, end) of `area` elements to it.
template <class T>
[[gnu::flatten]] void add_planes(Operand<T> a, Operand<T> b, Size channels, Size area, Size begin,
                                 Size end, double* totals) {
  for (Size plane = begin; plane < end; ++plane) {
    const Size c = plane % channels;
    const auto a_origin = Lanes<T>::all(a.origin[c]), b_origin = Lanes<T>::all(b.origin[c]);
    totals[channels + c] += sum_row([=](auto x, auto y) { return (x - a_origin) * (y - b_origin); },
                                    area, a.values + plane * area, b.values + plane * area);
    totals[c] += sum_row([=](auto x) { return x - a_origin; }, area, a.values + plane * area);
  }
}

/// The same for rows of channels. A few rows at a time are summed in `T`.
template <class T>
[[gnu::flatten]] void add_rows(Operand<T> a, Operand<T> b, Size channels, Size begin, Size end,
                               double* totals) {
  constexpr Size few = 32;
  const Scratch<T> partial(2 * channels);
  const std::array sums{partial.data(), partial.data() + channels};
  const auto add = [](auto sum, auto products, auto x, auto x_origin, auto y, auto y_origin) {
    return std::array{sum + (x - x_origin), fma(x - x_origin, y - y_origin, products)};
  };
  for (Size first = begin; first < end; first += few) {
    std::fill_n(sums[0], 2 * channels, T{0});
    for (Size row = first; row < std::min(first + few, end); ++row) {
      map_row(add, channels, sums, sums[0], sums[1], a.values + row * channels, a.origin,
              b.values + row * channels, b.origin);
    }
    for (Size i = 0; i < 2 * channels; ++i) totals[i] += sums[0][i];
  }
}

}  // namespace

detail::ChannelMeans channel_means(const Tensor& first, const Tensor& first_origin,
                                   const Tensor& second, const Tensor& second_origin) {
  const Size channels = first.size(1), numel = first.numel();
  const Size area = AroundAxes(first.shape(), 1).inner;
  const bool by_planes = array_of(second).contiguous && area >= short_row;
  const auto arranged = by_planes ? packed : channels_last;
  const Tensor a = arranged(first), a_origin = packed(first_origin);
  const Tensor b = arranged(second), b_origin = packed(second_origin);

  const Size length = by_planes ? area : channels, count = numel / length;
  const Size parts = part_count(count, length);
  const Tensor totals = uninitialized({parts, 2, channels}, DType::f64);
  with_float(a.dtype(), [&]<class T>(T) {
    const Operand<T> x{elements<T>(a), elements<T>(a_origin)};
    const Operand<T> y{elements<T>(b), elements<T>(b_origin)};
    run_parts(parts, [&](Size part) {
      const Size begin = count * part / parts, end = count * (part + 1) / parts;
      detail::pool::Vector<double> own(2 * channels);
      by_planes ? add_planes(x, y, channels, area, begin, end, own.data())
                : add_rows(x, y, channels, begin, end, own.data());
      std::ranges::copy(own, writable<double>(totals) + part * 2 * channels);
    });
  });
  const Size each = numel / channels;
  const Tensor means = map_blocks([each](auto total) { return total / static_cast<double>(each); },
                                  summed_to(totals, {2, channels}));
  return {selected(means, 0, 0), selected(means, 0, 1)};
}

}  // namespace spool::kernels

#include <spool/tensor/kernels/caches.hpp>
#include <spool/tensor/kernels/convolution/windows.hpp>
#include <spool/tensor/kernels/pointwise/map.hpp>
#include <spool/tensor/layout/memory_order.hpp>

// Pooling has a channel in each lane, so any window vectorises.
namespace spool::kernels {
namespace {

/// For each output position and each tap of its window, where it reads in the input's plane. A tap
/// in the padding reads the window's first real element again, which cannot change the maximum.
class Taps {
 public:
  explicit Taps(const Window& window)
      : count(window.rows.kernel * window.columns.kernel),
        input_area(window.rows.input * window.columns.input),
        output_area(window.rows.output * window.columns.output),
        sources_(Shape{output_area, count}.numel()) {
    const Slide &rows = window.rows, &columns = window.columns;
    Size* next = sources_.data();
    for (Size row = 0; row < rows.output; ++row) {
      for (Size column = 0; column < columns.output; ++column) {
        for (Size i = 0; i < rows.kernel; ++i) {
          for (Size j = 0; j < columns.kernel; ++j)
            *next++ = real_source(rows, row, i) * columns.input + real_source(columns, column, j);
        }
      }
    }
  }

  const Size* of(Size position) const { return sources_.data() + position * count; }

  const Size count, input_area, output_area;

 private:
  static Size real_source(const Slide& slide, Size position, Size tap) {
    const Size source = slide.source(position, tap);
    if (source < 0) return slide.first_inside(position);
    return source -
           divide_up(std::max<Size>(source + 1 - slide.input, 0), slide.dilation) * slide.dilation;
  }

  Scratch<Size> sources_;
};

/// `x`, channels-last. With few channels, those of the whole batch make one image.
Tensor in_lanes(const Tensor& x) {
  if (x.size(1) >= 8) return channels_last(x);
  return channels_last(reshaped(x, {1, x.size(0) * x.size(1), x.size(2), x.size(3)}));
}

/// A result for `images`, with the size that `side` picks.
Tensor result_beside(const Tensor& images, const Window& window, Size Slide::* side) {
  return uninitialized_channels_last(
      {images.size(0), images.size(1), window.rows.*side, window.columns.*side}, images.dtype());
}

/// Undoes what `in_lanes` did to the shape of `x`.
Tensor batched_like(const Tensor& x, const Tensor& result) {
  return reshaped(result, {x.size(0), x.size(1), result.size(2), result.size(3)});
}

/// The taps hop between rows, which a processor does not foresee. So each window starts to load its
/// share of the input that lies ahead, unless a thread's windows read little enough to be cached.
template <class T>
Size elements_to_prefetch(const Taps& taps, Size windows, Size channels) {
  const Size share = std::clamp<Size>(taps.input_area / taps.output_area, 1, taps.count) * channels;
  return windows * share * sizeof(T) > 8 << 20 ? share : 0;
}

template <class T>
[[gnu::flatten]] void find_maxima(const Taps& taps, Size begin, Size end, Size channels,
                                  const T* images, T* values, T* winners) {
  using V = Lanes<T>;
  const Size count = taps.count, area = taps.output_area;
  const T* image = images + begin / area * taps.input_area * channels;
  const Size share = elements_to_prefetch<T>(taps, end - begin, channels);
  // Past the rows that a window spans in most images, and well within the second-level cache.
  constexpr Size lead = 32768 / sizeof(T);
  for (Size place = begin, position = begin % area; place < end; ++place) {
    for (Size i = 0; i < share; i += cache_line_bytes / sizeof(T))
      __builtin_prefetch(image + position * share + lead + i, 0, 2);
    const Size* sources = taps.of(position);
    for (Size done = 0; done < channels;) {
      done = std::min(done + V::width, channels);
      V best = V::load_last(image + sources[0] * channels, done), winner = 0, number = 0;
      for (Size tap = 1; tap < count; ++tap) {
        const V value = V::load_last(image + sources[tap] * channels, done);
        const auto wins = (value > best) | isnan(value);
        number = number + 1;
        best = where(wins, value, best);
        winner = where(wins, number, winner);
      }
      best.store_last(values + place * channels, done);
      winner.store_last(winners + place * channels, done);
    }
    if (++position < area) continue;
    position = 0;
    image += taps.input_area * channels;
  }
}

/// Adds, for each tap of each window in one image, the lanes in which it won: from the input's
/// place to the output's, or the reverse.
template <bool ToInput, class T>
[[gnu::flatten]] void pass_at_winners(const Taps& taps, Size channels, const T* from, T* to,
                                      const T* winners) {
  using V = Lanes<T>;
  std::fill_n(to, (ToInput ? taps.input_area : taps.output_area) * channels, T{0});
  for (Size position = 0, count = taps.count, area = taps.output_area; position < area;
       ++position) {
    const Size* sources = taps.of(position);
    V number = 0;
    for (Size tap = 0; tap < count; ++tap, number = number + 1) {
      T* total = to + (ToInput ? sources[tap] : position) * channels;
      map_row([=](V sum, V winner, V value) { return sum + where(winner == number, value, 0); },
              channels, std::array{total}, total, winners + position * channels,
              from + (ToInput ? position : sources[tap]) * channels);
    }
  }
}

template <bool ToInput>
Tensor passed_at_winners(const Tensor& x, const Tensor& winners, const Window& window) {
  const Tensor images = in_lanes(x);
  const Tensor result = result_beside(images, window, ToInput ? &Slide::input : &Slide::output);
  if (result.numel() == 0) return batched_like(x, result);
  const Taps taps(window);
  const Size batch = images.size(0), channels = images.size(1);
  const Size in = images.numel() / batch, out = result.numel() / batch;
  with_float(x.dtype(), [&]<class T>(T) {
    parallel_for(batch, in + out, [&](Size begin, Size end) {
      for (Size i = begin; i < end; ++i) {
        pass_at_winners<ToInput>(taps, channels, elements<T>(images) + i * in,
                                 writable<T>(result) + i * out,
                                 elements<T>(winners) + i * taps.output_area * channels);
      }
    });
  });
  return batched_like(x, result);
}

}  // namespace

detail::Maxima window_maxima(const Tensor& x, const Window& window) {
  const Tensor images = in_lanes(x);
  const Tensor values = result_beside(images, window, &Slide::output);
  const Tensor winners = result_beside(images, window, &Slide::output);
  if (values.numel() == 0) return {batched_like(x, values), winners};
  const Taps taps(window);
  const Size channels = images.size(1);
  with_float(x.dtype(), [&]<class T>(T) {
    parallel_for(values.numel() / channels, taps.count * channels, [&](Size begin, Size end) {
      find_maxima(taps, begin, end, channels, elements<T>(images), writable<T>(values),
                  writable<T>(winners));
    });
  });
  return {batched_like(x, values), winners};
}

Tensor read_winners(const Tensor& x, const Tensor& winners, const Window& window) {
  return passed_at_winners<false>(x, winners, window);
}

Tensor add_to_winners(const Tensor& dy, const Tensor& winners, const Window& window) {
  return passed_at_winners<true>(dy, winners, window);
}

}  // namespace spool::kernels

#include <functional>

#include <spool/tensor/kernels/map.hpp>
#include <spool/tensor/kernels/transpose.hpp>
#include <spool/tensor/kernels/windows.hpp>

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
    return source >= 0 && source < slide.input ? source : slide.first_inside(position);
  }

  Scratch<Size> sources_;
};

/// Pooling runs on several planes at once, one in each lane, so any window vectorises. This calls
/// `body(from, to, winners)` with those lanes, for each group of the planes of `x`.
template <class T>
void map_planes(const Tensor& x, const Tensor& result, const Tensor& winners, const Taps& taps,
                const auto& body) {
  constexpr Size width = Lanes<T>::width;
  const Tensor images = packed(x);
  const Size planes = x.size(0) * x.size(1), in = x.numel() / planes, out = result.numel() / planes;
  const auto run = [&](Size begin, Size end) {
    const Scratch<T> from(in * width), to(out * width);
    for (Size first = begin * width; first < end * width; first += width) {
      const Size count = std::min(width, planes - first);
      if (count < width) std::fill_n(from.data(), in * width, T{0});
      transpose<T>({elements<T>(images) + first * in, count, in, in}, from.data(), width);
      body(from.data(), to.data(), writable<T>(winners) + first * taps.output_area);
      transpose<T>({to.data(), out, count, width}, writable<T>(result) + first * out, out);
    }
  };
  parallel_for(divide_up(planes, width), width * (in + out), run);
}

template <class T>
[[gnu::flatten]] void find_maxima(const Taps& taps, const T* image, T* values, T* winners) {
  using V = Lanes<T>;
  for (Size position = 0, count = taps.count, area = taps.output_area; position < area;
       ++position) {
    const Size* sources = taps.of(position);
    V best = V::load(image + sources[0] * V::width), winner = 0, number = 0;
    for (Size tap = 1; tap < count; ++tap) {
      const V value = V::load(image + sources[tap] * V::width);
      const auto wins = (value > best) | isnan(value);
      number = number + 1;
      best = where(wins, value, best);
      winner = where(wins, number, winner);
    }
    best.store(values + position * V::width);
    winner.store(winners + position * V::width);
  }
}

/// Adds, for each tap of each window, the lanes in which it won: from the input's place to the
/// output's, or the reverse.
template <bool ToInput, class T>
[[gnu::flatten]] void pass_at_winners(const Taps& taps, const T* from, T* to, const T* winners) {
  using V = Lanes<T>;
  std::fill_n(to, (ToInput ? taps.input_area : taps.output_area) * V::width, T{0});
  for (Size position = 0, count = taps.count, area = taps.output_area; position < area;
       ++position) {
    const Size* sources = taps.of(position);
    const V winner = V::load(winners + position * V::width);
    V number = 0;
    for (Size tap = 0; tap < count; ++tap, number = number + 1) {
      const V value = V::load(from + (ToInput ? position : sources[tap]) * V::width);
      T* total = to + (ToInput ? sources[tap] : position) * V::width;
      (V::load(total) + where(winner == number, value, 0)).store(total);
    }
  }
}

template <bool ToInput>
Tensor passed_at_winners(const Tensor& x, const Tensor& winners, const Window& window) {
  const auto side = ToInput ? &Slide::input : &Slide::output;
  Tensor result =
      uninitialized({x.size(0), x.size(1), window.rows.*side, window.columns.*side}, x.dtype());
  if (result.numel() == 0) return result;
  const Taps taps(window);
  with_float(x.dtype(), [&]<class T>(T) {
    map_planes<T>(x, result, winners, taps,
                  std::bind_front(pass_at_winners<ToInput, T>, std::cref(taps)));
  });
  return result;
}

}  // namespace

Maxima window_maxima(const Tensor& x, const Window& window) {
  const Size height = window.rows.output, width = window.columns.output;
  Maxima maxima{uninitialized({x.size(0), x.size(1), height, width}, x.dtype())};
  if (maxima.values.numel() == 0) return maxima;
  const Taps taps(window);
  with_float(x.dtype(), [&]<class T>(T) {
    constexpr Size lanes = Lanes<T>::width;
    maxima.winners =
        uninitialized({divide_up(x.size(0) * x.size(1), lanes), height, width, lanes}, x.dtype());
    map_planes<T>(x, maxima.values, maxima.winners, taps,
                  std::bind_front(find_maxima<T>, std::cref(taps)));
  });
  return maxima;
}

Tensor read_winners(const Tensor& x, const Tensor& winners, const Window& window) {
  return passed_at_winners<false>(x, winners, window);
}

Tensor add_to_winners(const Tensor& dy, const Tensor& winners, const Window& window) {
  return passed_at_winners<true>(dy, winners, window);
}

}  // namespace spool::kernels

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

/// Each lane holds another plane, so any window vectorises.
template <class T>
[[gnu::flatten]] void find_maxima(const Taps& taps, const T* images, T* values, T* winners) {
  using V = Lanes<T>;
  for (Size position = 0, count = taps.count, area = taps.output_area; position < area;
       ++position) {
    const Size* sources = taps.of(position);
    V best = V::load(images + sources[0] * V::width), winner = 0, number = 0;
    for (Size tap = 1; tap < count; ++tap) {
      const V value = V::load(images + sources[tap] * V::width);
      const auto wins = (value > best) | isnan(value);
      number = number + 1;
      best = where(wins, value, best);
      winner = where(wins, number, winner);
    }
    best.store(values + position * V::width);
    winner.store(winners + position * V::width);
  }
}

/// Calls `visit(offset in the input, offset in the output, source)` for each plane, in which
/// `source(i)` is where output `i` came from.
template <class T>
void for_each_plane(const Tensor& winners, const Window& window, const auto& visit) {
  if (winners.numel() == 0) return;
  const Taps taps(window);
  parallel_for(winners.size(0) * winners.size(1), taps.input_area + 4 * taps.output_area,
               [&](Size begin, Size end) {
                 for (Size plane = begin; plane < end; ++plane) {
                   const T* numbers = elements<T>(winners) + plane * taps.output_area;
                   visit(plane * taps.input_area, plane * taps.output_area,
                         [=, first = taps.of(0), count = taps.count](Size i) {
                           return first[i * count + static_cast<Size>(numbers[i])];
                         });
                 }
               });
}

}  // namespace

Maxima window_maxima(const Tensor& x, const Window& window) {
  const Shape shape{x.size(0), x.size(1), window.rows.output, window.columns.output};
  Maxima maxima{uninitialized(shape, x.dtype()), uninitialized(shape, x.dtype())};
  if (shape.numel() == 0) return maxima;
  const Tensor images = packed(x);
  const Taps taps(window);
  const Size planes = shape[0] * shape[1], in = taps.input_area, out = taps.output_area;
  with_float(x.dtype(), [&]<class T>(T) {
    constexpr Size width = Lanes<T>::width;
    parallel_for(
        divide_up(planes, width), width * (in + out * taps.count), [&](Size begin, Size end) {
          const Scratch<T> lanes(in * width), values(out * width), winners(out * width);
          for (Size first = begin * width; first < end * width; first += width) {
            const Size count = std::min(width, planes - first);
            if (count < width) std::fill_n(lanes.data(), in * width, T{0});
            transpose<T>({elements<T>(images) + first * in, count, in, in}, lanes.data(), width);
            find_maxima(taps, lanes.data(), values.data(), winners.data());
            transpose<T>({values.data(), out, count, width},
                         writable<T>(maxima.values) + first * out, out);
            transpose<T>({winners.data(), out, count, width},
                         writable<T>(maxima.winners) + first * out, out);
          }
        });
  });
  return maxima;
}

Tensor read_winners(const Tensor& x, const Tensor& winners, const Window& window) {
  Tensor result = uninitialized(winners.shape(), x.dtype());
  const Tensor images = packed(x);
  const Size area = window.rows.output * window.columns.output;
  with_float(x.dtype(), [&]<class T>(T) {
    for_each_plane<T>(winners, window, [&](Size input, Size output, const auto& source) {
      const T* image = elements<T>(images) + input;
      T* values = writable<T>(result) + output;
      for (Size i = 0; i < area; ++i) values[i] = image[source(i)];
    });
  });
  return result;
}

Tensor add_to_winners(const Tensor& dy, const Tensor& winners, const Window& window) {
  Tensor result =
      uninitialized({dy.size(0), dy.size(1), window.rows.input, window.columns.input}, dy.dtype());
  const Tensor outputs = packed(dy);
  const Size area = window.rows.output * window.columns.output;
  with_float(dy.dtype(), [&]<class T>(T) {
    for_each_plane<T>(winners, window, [&](Size input, Size output, const auto& source) {
      T* image = writable<T>(result) + input;
      const T* values = elements<T>(outputs) + output;
      std::fill_n(image, window.rows.input * window.columns.input, T{0});
      for (Size i = 0; i < area; ++i) image[source(i)] += values[i];
    });
  });
  return result;
}

}  // namespace spool::kernels

#include <spool/tensor/kernels/map.hpp>
#include <spool/tensor/kernels/windows.hpp>

namespace spool::kernels {
namespace {

/// For each tap of the window and each output position, where it reads in the input's plane. A tap
/// in the padding reads the window's first real element again, which cannot change the maximum.
detail::pool::Vector<Size> tap_positions(const Window& window) {
  const Slide &rows = window.rows, &columns = window.columns;
  const auto real_source = [](const Slide& slide, Size position, Size tap) {
    const Size source = slide.source(position, tap);
    return source >= 0 && source < slide.input ? source : slide.first_inside(position);
  };
  detail::pool::Vector<Size> positions;
  positions.reserve(Shape{rows.kernel, columns.kernel, rows.output, columns.output}.numel());
  for (Size tap = 0; tap < rows.kernel * columns.kernel; ++tap) {
    for (Size row = 0; row < rows.output; ++row) {
      const Size line = real_source(rows, row, tap / columns.kernel) * columns.input;
      for (Size column = 0; column < columns.output; ++column) {
        positions.push_back(line + real_source(columns, column, tap % columns.kernel));
      }
    }
  }
  return positions;
}

}  // namespace

Maxima window_maxima(const Tensor& x, const Window& window) {
  const Shape shape{x.size(0), x.size(1), window.rows.output, window.columns.output};
  Maxima maxima{uninitialized(shape, x.dtype()), uninitialized(shape, DType::i64)};
  if (shape.numel() == 0) return maxima;
  const Tensor images = packed(x);
  const auto sources = tap_positions(window);
  const Size area = shape[2] * shape[3], taps = window.rows.kernel * window.columns.kernel;
  with_float(x.dtype(), [&]<class T>(T) {
    parallel_for(shape[0] * shape[1], 2 * area * taps, [&](Size begin, Size end) {
      const Scratch<T> candidates(area), winners(area);
      for (Size plane = begin; plane < end; ++plane) {
        const T* image = elements<T>(images) + plane * x.size(2) * x.size(3);
        T* best = writable<T>(maxima.values) + plane * area;
        for (Size i = 0; i < area; ++i) best[i] = image[sources[i]];
        std::fill_n(winners.data(), area, T{0});
        for (Size tap = 1; tap < taps; ++tap) {
          for (Size i = 0; i < area; ++i) candidates[i] = image[sources[tap * area + i]];
          const auto contest = [number = Lanes<T>::all(static_cast<T>(tap))](
                                   auto value, auto leader, auto winner) {
            const auto wins = (value > leader) | isnan(value);
            return std::array{where(wins, value, leader), where(wins, number, winner)};
          };
          map_row(contest, area, std::array{best, winners.data()}, candidates.data(), best,
                  winners.data());
        }
        Size* positions = writable<Size>(maxima.positions) + plane * area;
        for (Size i = 0; i < area; ++i)
          positions[i] = sources[static_cast<Size>(winners[i]) * area + i];
      }
    });
  });
  return maxima;
}

}  // namespace spool::kernels

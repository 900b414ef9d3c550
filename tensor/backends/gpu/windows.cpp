// The kernels under convolution and pooling.

#include <spool/tensor/backends/gpu/launch.hpp>

namespace spool::detail::gpu {
namespace {

/// Gives each pixel of `y` the sum of `owed(window, tap)` over the windows that cover it. On each
/// axis its place is `window * stride + tap * dilation`. The loop is over whichever of those two
/// takes the longer steps, and the other follows by division.
void collect(Launch& launch, const Window& window, std::string_view owed) {
  launch.ramp("place0", {0, 0, 1, 0}, window.rows.padding)
      .ramp("place1", {0, 0, 0, 1}, window.columns.padding)
      .integer("taps_across", window.columns.kernel)
      .integer("windows_across", window.columns.output);
  for (std::size_t axis = 0; const Slide& slide : {window.rows, window.columns}) {
    const bool by_taps = slide.dilation > slide.stride;
    const auto [short_step, long_step] = std::minmax(slide.stride, slide.dilation);
    const Size largest =
        std::max({slide.input + slide.padding + long_step, slide.kernel, slide.output});
    launch.divisor({"long_step", axis}, long_step, largest)
        .divisor({"short_step", axis}, short_step, largest)
        .integer({"longs", axis}, by_taps ? slide.kernel : slide.output)
        .integer({"shorts", axis}, by_taps ? slide.output : slide.kernel)
        .integer({"by_taps", axis}, Size{by_taps});
    ++axis;
  }
  launch.for_each_element([&] {
    return "\n#define owed(window, tap) " + std::string(owed) + R"(
#define for_each_cover(k, window, tap)                                                       \
  for (counter a = min(over_long_step##k((counter)place##k), (counter)longs##k - 1),         \
               b, rest, window, tap;                                                         \
       rest = (counter)place##k - a * long_step##k, b = over_short_step##k(rest),            \
       window = by_taps##k ? b : a, tap = by_taps##k ? a : b, a >= 0 && b < (counter)shorts##k; \
       --a)                                                                                  \
    if (b * short_step##k == rest)
  y_type total = 0;
  for_each_cover(0, i, down) {
    for_each_cover(1, j, across)
      total += owed((i * windows_across + j), (down * taps_across + across));
  }
  set_y(0, total);)";
  });
}

/// Lets a kernel ask whether a row and a column are inside `x`, and read there.
Launch& read_pixels(Launch& launch, const Tensor& planes, const Tensor& x) {
  return launch.read("x", planes)
      .integer("height", x.size(2))
      .integer("width", x.size(3))
      .integer("row_gap", stride_of(x, 2))
      .integer("column_gap", stride_of(x, 3));
}

constexpr std::string_view pixel_macros = R"(
#define is_inside(row, column) ((ulong)(row) < (ulong)height && (ulong)(column) < (ulong)width)
#define pixel(row, column) x((row) * row_gap + (column) * column_gap))";

Tensor planes_of(const Tensor& x) { return pinned(pinned(x, 2), 3); }

/// `[batch, channels, height, width]`, whose first two axes lie in the order of those of `like`.
Tensor blank_images(Gpu& gpu, const Tensor& like, const Shape& shape) {
  if (stride_of(like, 0) >= stride_of(like, 1)) return gpu.blank(shape, like.dtype());
  return gpu.transposed(gpu.blank({shape[1], shape[0], shape[2], shape[3]}, like.dtype()), 0, 1);
}

}  // namespace

// The images lie side by side, as convolution's products want them.
Tensor Gpu::unfolded(const Tensor& x, const Window& window, double padding) {
  const Slide &rows = window.rows, &columns = window.columns;
  const Size batch = x.size(0), channels = x.size(1);
  const Shape shape{batch, channels, rows.kernel * columns.kernel, rows.output * columns.output};
  const auto is_whole = [](const Slide& slide) {
    return slide.kernel == 1 && slide.stride == 1 && slide.input == slide.output &&
           slide.padding == 0;
  };
  if (is_whole(rows) && is_whole(columns)) return reshaped(x, shape);
  const Tensor y = permuted(
      blank({channels, rows.kernel, columns.kernel, batch, rows.output, columns.output}, x.dtype()),
      {3, 0, 1, 2, 4, 5});
  Launch launch(*this, "unfold", y.shape(), AxisSet().set(2).set(3));
  read_pixels(launch.write("y", y), reshaped(planes_of(x), {batch, channels, 1, 1, 1, 1}), x)
      .ramp("row", {0, 0, rows.dilation, 0, rows.stride, 0}, -rows.padding)
      .ramp("column", {0, 0, 0, columns.dilation, 0, columns.stride}, -columns.padding)
      .number("padding", padding, x.dtype())
      .for_each_line([] {
        return std::string(pixel_macros) + R"(
  for (counter i = first + lane; i < last; i += lanes) {
    const long down = row + row_along(i), across = column + column_along(i);
    set_y(y_along(i), is_inside(down, across) ? pixel(down, across) : padding);
  })";
      });
  return reshaped(y, shape);
}

Tensor Gpu::folded(const Tensor& patches, const Window& window) {
  const Tensor y = blank_images(
      *this, patches, {patches.size(0), patches.size(1), window.rows.input, window.columns.input});
  Launch launch(*this, "fold", y.shape());
  launch.write("y", y)
      .read("x", planes_of(patches))
      .integer("tap_gap", stride_of(patches, 2))
      .integer("window_gap", stride_of(patches, 3));
  collect(launch, window, "x(tap * tap_gap + window * window_gap)");
  return y;
}

Maxima Gpu::window_maxima(const Tensor& x, const Window& window) {
  const Slide &rows = window.rows, &columns = window.columns;
  const Shape shape{x.size(0), x.size(1), rows.output, columns.output};
  const Tensor y = blank_images(*this, x, shape), winners = blank(shape, DType::i64);
  Launch launch(*this, "window_maxima", shape);
  read_pixels(launch.write("y", y).write("winners", winners), planes_of(x), x)
      .ramp("row", {0, 0, rows.stride, 0}, -rows.padding)
      .ramp("column", {0, 0, 0, columns.stride}, -columns.padding)
      .integer("row_taps", rows.kernel)
      .integer("column_taps", columns.kernel)
      .integer("row_dilation", rows.dilation)
      .integer("column_dilation", columns.dilation)
      .for_each_element([] {
        return std::string(pixel_macros) + R"(
  y_type best = -INFINITY;
  int winner = -1;
  for (int i = 0, tap = 0; i < (int)row_taps; ++i) {
    for (int j = 0; j < (int)column_taps; ++j, ++tap) {
      const long down = row + i * row_dilation, across = column + j * column_dilation;
      if (!is_inside(down, across)) continue;
      const y_type value = pixel(down, across);
      if (winner < 0 || value > best || value != value) best = value, winner = tap;
    }
  }
  set_y(0, best);
  set_winners(0, max(winner, 0));)";
      });
  return {y, reshaped(winners, {shape[0], shape[1], 1, rows.output * columns.output})};
}

Tensor Gpu::add_to_winners(const Tensor& dy, const Tensor& winners, const Window& window) {
  const Tensor shares = reshaped(dy, winners.shape());
  const Tensor y =
      blank_images(*this, dy, {dy.size(0), dy.size(1), window.rows.input, window.columns.input});
  Launch launch(*this, "add_to_winners", y.shape());
  launch.write("y", y)
      .read("x", planes_of(shares))
      .read("winners", planes_of(winners))
      .integer("x_gap", stride_of(shares, 3))
      .integer("winner_gap", stride_of(winners, 3));
  collect(launch, window, "(winners(window * winner_gap) == tap ? x(window * x_gap) : 0)");
  return y;
}

}  // namespace spool::detail::gpu

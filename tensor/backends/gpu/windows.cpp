// The two kernels under convolution and pooling.

#include <spool/tensor/backends/gpu/launch.hpp>

namespace spool::detail::gpu {

Tensor Gpu::unfolded(const Tensor& x, const Window& window, double padding) {
  const Slide &rows = window.rows, &columns = window.columns;
  const Size batch = x.size(0), channels = x.size(1);
  const Shape shape{batch, channels, rows.kernel * columns.kernel, rows.output * columns.output};
  const auto is_whole = [](const Slide& slide) {
    return slide.kernel == 1 && slide.stride == 1 && slide.input == slide.output &&
           slide.padding == 0;
  };
  if (is_whole(rows) && is_whole(columns)) return reshaped(x, shape);
  const Tensor y =
      blank({batch, channels, rows.kernel, columns.kernel, rows.output, columns.output}, x.dtype());
  Launch(*this, "unfold", y.shape())
      .write("y", y)
      .read("x", reshaped(pinned(pinned(x, 2), 3), {batch, channels, 1, 1, 1, 1}))
      .ramp("row", {0, 0, rows.dilation, 0, rows.stride, 0}, -rows.padding)
      .ramp("column", {0, 0, 0, columns.dilation, 0, columns.stride}, -columns.padding)
      .integer("height", rows.input)
      .integer("width", columns.input)
      .integer("row_gap", stride_of(x, 2))
      .integer("column_gap", stride_of(x, 3))
      .number("padding", padding, x.dtype())
      .for_each_element(R"(
  const bool is_inside = row >= 0 && row < height && column >= 0 && column < width;
  set_y(0, is_inside ? x(row * row_gap + column * column_gap) : padding);)");
  return reshaped(y, shape);
}

// Each thread gathers what one pixel is owed, from the windows that cover it.
Tensor Gpu::folded(const Tensor& patches, const Window& window) {
  Tensor y = blank({patches.size(0), patches.size(1), window.rows.input, window.columns.input},
                   patches.dtype());
  Launch launch(*this, "fold", y.shape());
  launch.write("y", y)
      .read("x", pinned(pinned(patches, 2), 3))
      .ramp("row", {0, 0, 1, 0}, window.rows.padding)
      .ramp("column", {0, 0, 0, 1}, window.columns.padding)
      .integer("tap_gap", stride_of(patches, 2))
      .integer("window_gap", stride_of(patches, 3));
  for (const auto& [axis, slide] : {std::pair("row", window.rows), {"column", window.columns}}) {
    const std::string name = axis;
    launch.integer(name + "_taps", slide.kernel)
        .integer(name + "_dilation", slide.dilation)
        .integer(name + "_stride", slide.stride)
        .integer(name + "_windows", slide.output);
  }
  launch.for_each_element(R"(
#define for_each_cover(axis, window, tap)                                                   \
  for (long window = min(axis / axis##_stride, axis##_windows - 1), reach, tap;             \
       reach = axis - window * axis##_stride, tap = reach / axis##_dilation,                \
       window >= 0 && tap < axis##_taps; --window)                                          \
    if (tap * axis##_dilation == reach)
  y_type total = 0;
  for_each_cover(row, i, down) {
    for_each_cover(column, j, across)
      total += x((down * column_taps + across) * tap_gap + (i * column_windows + j) * window_gap);
  }
  set_y(0, total);)");
  return y;
}

}  // namespace spool::detail::gpu

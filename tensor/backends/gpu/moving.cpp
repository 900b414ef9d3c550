// Views, and joining.

#include <fmt/format.h>

#include <spool/tensor/backends/gpu/launch.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::detail::gpu {
namespace {

/// One kernel joins this many, since a recurrent layer's steps would otherwise cost a launch each.
constexpr std::size_t parts_in_launch = 12;

/// Writes `[rows, any]` parts side by side, from column `start` of `y`.
void join_columns(Gpu& gpu, std::span<const Tensor> parts, const Tensor& y, Size start) {
  Size width = 0;
  for (const Tensor& part : parts) width += part.size(1);
  Launch launch(gpu, "join", {y.size(0), width});
  launch.write("y", gpu.sliced(y, {1, start, width})).position("column", 1);
  // Spare places get the last part again, and no columns.
  Size first = 0;
  for (std::size_t k = 0; k < parts_in_launch; ++k) {
    const Tensor& part = parts[std::min(k, parts.size() - 1)];
    launch.read({"x", k}, pinned(part, 1))
        .integer({"first", k}, first)
        .integer({"gap", k}, stride_of(part, 1));
    first = std::min(first + part.size(1), width);
  }
  launch.for_each_element([] {
    std::string text;
    for (std::size_t k = parts_in_launch; k-- > 0;)
      text += fmt::format(
          "\n  if (column >= first{0}) {{ set_y(0, x{0}((column - first{0}) * gap{0})); return; }}",
          k);
    return text;
  });
}

}  // namespace

Tensor Gpu::reshaped(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return value_of(x);
  if (x.numel() == 0 || !array_of(x).base) return layout::view(x, shape, row_major_strides(shape));
  if (const auto strides = layout::restrided(x, shape)) return layout::view(x, shape, *strides);
  return reshaped(cast(x, x.dtype()), shape);
}

Tensor Gpu::expanded(const Tensor& x, const Shape& shape) { return layout::expanded(x, shape); }

Tensor Gpu::permuted(const Tensor& x, const Axes& order) { return layout::permuted(x, order); }

Tensor Gpu::sliced(const Tensor& x, const Range& range) { return layout::sliced(x, range); }

Tensor Gpu::selected(const Tensor& x, Size axis, Size index) {
  return layout::selected(x, axis, index);
}

Tensor Gpu::diagonal_of(const Tensor& x, Size offset, Size first, Size second) {
  return layout::diagonal_of(x, offset, first, second);
}

Tensor Gpu::joined(std::span<const Tensor> parts, Size axis, const Shape& shape) {
  Tensor result = blank(shape, parts[0].dtype());
  if (result.numel() == 0) return result;
  const Size rows = AroundAxes(shape, axis).outer;
  const Tensor y = reshaped(result, {rows, result.numel() / rows});
  pool::Vector<Tensor> waiting;
  for (Size start = 0, end = 0; const Tensor& part : parts) {
    if (part.numel() == 0) continue;
    end += waiting.emplace_back(reshaped(part, {rows, part.numel() / rows})).size(1);
    if (waiting.size() < parts_in_launch && end < y.size(1)) continue;
    join_columns(*this, waiting, y, std::exchange(start, end));
    waiting.clear();
  }
  return result;
}

}  // namespace spool::detail::gpu

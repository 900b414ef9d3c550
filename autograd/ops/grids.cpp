#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>

namespace spool {

using detail::fail;

std::vector<Tensor> meshgrid(TensorList vectors, GridIndexing indexing) {
  const auto axis_of = [&](Size k) {
    return indexing == GridIndexing::xy && vectors.size() > 1 && k < 2 ? 1 - k : k;
  };
  Shape shape;
  for (Size k = 0; k < std::ssize(vectors); ++k) {
    if (vectors[k].rank() > 1)
      fail("meshgrid: tensor {} is {}, not a vector", k, vectors[k].shape());
    shape.push_back(vectors[axis_of(k)].numel());
  }
  std::vector<Tensor> grids;
  for (Size k = 0; const Tensor& x : vectors) {
    const Shape line =
        detail::resized(std::vector<Size>(vectors.size(), 1), axis_of(k++), x.numel());
    grids.push_back(broadcast_to(reshape(x, line), shape));
  }
  return grids;
}

Tensor affine_grid(const Tensor& theta, const Shape& size, const AffineGridOptions& options) {
  const Size axes = size.size() - 2;
  if ((axes != 2 && axes != 3) || theta.shape() != Shape{size[0], axes, axes + 1} ||
      std::ranges::any_of(size, [](Size each) { return each < 0; })) {
    fail(
        "affine_grid: theta is {} and the size {}, but they must be [batch, 2, 3] and [batch, "
        "channels, height, width], or [batch, 3, 4] with a depth too",
        theta.shape(), size);
  }
  const DType dtype = detail::float_type("affine_grid", {theta});
  const detail::DeviceOf same_device(theta);
  detail::Tensors lines;
  Shape shape{size[0]};
  for (const Size count : std::span(size).subspan(2)) {
    const Size span = std::max<Size>(options.align_corners ? count - 1 : count, 1);
    lines.push_back(to(2 * same_device.arange(count) - (count - 1), dtype) / span);
    shape.push_back(count);
  }
  shape.push_back(axes);
  // A point's first coordinate runs along the last axis.
  detail::Tensors points = meshgrid(lines);
  std::ranges::reverse(points);
  points.push_back(same_device.ones(points[0].shape(), dtype));
  return reshape(matmul(transpose(flatten(stack(points), 1)), transpose(theta)), shape);
}

}  // namespace spool

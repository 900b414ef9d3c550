#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/detail/shortcut.hpp>
#include <spool/tensor/create.hpp>

namespace spool {

using detail::DeviceOf;
using detail::fail;

namespace {

/// A pixel near each point, and its share.
struct Tap {
  Tensor position, weight;
};

std::vector<Tap> taps_around(const Tensor& at, Interpolation mode) {
  const Tensor below = floor(detail::value_of(at)), t = at - below;
  if (mode == Interpolation::linear) return {{below, 1 - t}, {below + 1, t}};
  // Keys's cubic, with the slope that PyTorch takes.
  constexpr double a = -0.75;
  const auto near = [](const Tensor& d) { return ((a + 2) * d - (a + 3)) * d * d + 1; };
  const auto far = [](const Tensor& d) { return a * (((d - 5) * d + 8) * d - 4); };
  return {
      {below - 1, far(1 + t)}, {below, near(t)}, {below + 1, near(1 - t)}, {below + 2, far(2 - t)}};
}

Tensor as_index(const Tensor& position, Size size) {
  const Tensor index = to(clamp(nan_to_num(position), 0, size - 1), DType::i64);
  return size > 1 << 24 ? minimum(index, size - 1) : index;  // f32 may round the bound up.
}

/// `step` is the input's pixels for each of the result's.
Tensor resampled(const Tensor& x, Size axis, Size count, double step,
                 const InterpolateOptions& options) {
  const Size size = x.size(axis);
  if (count == size && options.mode == Interpolation::linear) return x;
  const Tensor i = to(DeviceOf(Device::cpu()).arange(count), DType::f64);
  if (options.mode == Interpolation::nearest) {
    // On long axes, rounding to f32 would also move points that are not on an edge.
    if (size > (1 << 23) / count) {
      const Tensor exact = options.size.empty() ? i * step : i * size / count;
      return index_select(x, axis, as_index(floor(exact), size));
    }
    // PyTorch's roundings and its shortcut for images decide the points that fall on an edge.
    const bool is_image = x.rank() == 4;
    if (is_image && (count == size || count == 2 * size)) step = count == size ? 1 : 0.5;
    if (is_image || x.dtype() != DType::f64) step = static_cast<float>(step);
    return index_select(x, axis, as_index(floor(to(i * step, DType::f32)), size));
  }
  const Tensor centres = options.align_corners ? i * (size - 1) / std::max<Size>(count - 1, 1)
                                               : (i + 0.5) * step - 0.5;
  const Shape layout = detail::resized(std::vector<Size>(x.rank() - axis, 1), 0, count);
  Tensor result;
  for (const auto& [position, weight] : taps_around(
           options.mode == Interpolation::linear ? clamp_min(centres, 0) : centres, options.mode)) {
    const Tensor part =
        index_select(x, axis, as_index(position, size)) * reshape(to(weight, x.dtype()), layout);
    result = result.defined() ? result + part : part;
  }
  return result;
}

/// Brings positions on an axis of `size` pixels inside it, unless the padding is zeros.
Tensor within(const Tensor& at, Size size, const GridSampleOptions& options) {
  if (options.padding_mode == GridPadding::zeros) return at;
  const double edge = options.align_corners ? 0 : -0.5,
               span = static_cast<double>(size) - (options.align_corners ? 1 : 0);
  const bool reflects = options.padding_mode == GridPadding::reflection && span > 0;
  const Tensor folded = reflects ? edge + span - abs((at - edge) % (2 * span) - span) : at;
  // Unlike `clamp`, this has no gradient on the edge itself.
  return where(folded <= 0, 0, where(folded >= size - 1, size - 1, folded));
}

/// From a grid's coordinates, to the pixels about which the taps lie.
Tensor in_pixels(const Tensor& unit, Size size, const GridSampleOptions& options) {
  const Tensor at =
      options.align_corners ? (unit + 1) / 2 * (size - 1) : ((unit + 1) * size - 1) / 2;
  if (options.mode != Interpolation::bicubic) return within(at, size, options);
  // That far out all four taps are on the border, and an infinity would have no weights.
  return options.padding_mode == GridPadding::border ? clamp(at, -3, size + 2) : at;
}

/// A tap outside the axis has the position `nowhere`.
std::vector<Tap> taps_on_grid(const Tensor& inside, Size size, Size nowhere,
                              const GridSampleOptions& options) {
  std::vector<Tap> taps =
      options.mode == Interpolation::nearest
          ? std::vector<Tap>{{round(detail::value_of(inside)), 1 + 0 * round(inside)}}
          : taps_around(inside, options.mode);
  for (auto& [position, weight] : taps) {
    if (options.mode == Interpolation::bicubic) position = within(position, size, options);
    const Tensor is_outside = (position < 0) | (position > size - 1);
    weight = where(is_outside, 0, weight);
    position = where(is_outside, nowhere, as_index(position, size));
  }
  return taps;
}

/// `[batch, channels, points]`. The operands are the images, and then each axis's `[batch,
/// points]`, in pixels.
Tensor sampled_by_ops(const detail::Tensors& operands, const GridSampleOptions& options) {
  const Tensor& x = operands[0];
  const Size batch = x.size(0);
  // Each corner of a cell is a row among the pixels of all the images, or the zeros after them.
  const Size last = batch * detail::AroundAxes(x.shape(), 1).inner;
  std::vector<Tap> corners{{reshape(DeviceOf(operands[1]).arange(batch), {batch, 1}), {}}};
  for (Size k = 0; k < x.rank() - 2; ++k) {
    const std::vector<Tap> taps = taps_on_grid(operands[1 + k], x.size(2 + k), last, options);
    for (const Tap& corner : std::exchange(corners, {})) {
      for (const Tap& tap : taps)
        corners.push_back({corner.position * x.size(2 + k) + tap.position,
                           k == 0 ? tap.weight : corner.weight * tap.weight});
    }
  }
  const Tensor pixels = pad(flatten(transpose(flatten(x, 2), 1, 2), 0, 1), {0, 0, 0, 1});
  Tensor result;
  for (const auto& [row, weight] : corners) {
    const Tensor part = embedding(minimum(row, last), pixels) * unsqueeze(weight, 2);
    result = result.defined() ? result + part : part;
  }
  return transpose(result, 1, 2);
}

Tensor sampled(detail::Tensors operands, const GridSampleOptions& options) {
  using detail::Tensors;
  const auto by_ops = [options](const Tensors& all) { return sampled_by_ops(all, options); };
  const Shape shape = operands[0].shape();
  // The kernels count pixels in 32 bits, and a float must hold each position.
  if (shape.size() != 4 || options.mode != Interpolation::linear ||
      std::max(shape[2], shape[3]) > 1 << 15 ||
      !std::ranges::all_of(operands, detail::takes_shortcut))
    return by_ops(operands);
  detail::fusion::compute(std::array{operands.data(), &operands[1], &operands[2]});
  const auto are_finite = [](TensorList all) {
    return std::ranges::all_of(all, [](const Tensor& x) { return primitives::is_finite(x); });
  };
  if (!are_finite(operands)) return by_ops(operands);
  const auto backward = [=](const Tensor& dy, const Tensors& all) {
    if (!are_finite({dy})) return Tensors();
    const std::array found = detail::cpu_only::sample_bilinear_backward(
        detail::fusion::computed(dy), all[0], all[1], all[2]);
    return Tensors(found.begin(), found.end());
  };
  return detail::record_shortcut(
      "grid_sample", detail::cpu_only::sample_bilinear(operands[0], operands[1], operands[2]),
      operands, by_ops, backward);
}

}  // namespace

Tensor interpolate(const Tensor& input, const InterpolateOptions& options) {
  constexpr std::string_view op = "interpolate";
  const Size axes = input.rank() - 2,
             given = options.size.size() + std::ssize(options.scale_factor);
  if (axes < 1 || axes > 3)
    fail("{}: the input {} is not [batch, channels, sizes...] with one to three sizes", op,
         input.shape());
  if (options.size.empty() == options.scale_factor.empty() || (given != 1 && given != axes))
    fail("{}: give either size or scale_factor, with one number or with {}, for the input {}", op,
         axes, input.shape());
  if (options.align_corners && options.mode == Interpolation::nearest)
    fail("{}: align_corners has no meaning for nearest", op);
  if (options.mode != Interpolation::nearest) detail::require_floating(op, input);
  Tensor x = detail::as_computed(input);
  for (Size k = axes; k-- > 0;) {
    const auto size = static_cast<double>(x.size(2 + k));
    const double factor = options.size.empty() ? options.scale_factor[k % given] : 0;
    const double count = options.size.empty() ? std::floor(size * factor)
                                              : static_cast<double>(options.size[k % given]);
    if (!(count >= 1 && count < 0x1p53) || size == 0)
      fail("{}: axis {} of {} cannot become {} long", op, 2 + k, input.shape(), count);
    x = resampled(x, 2 + k, static_cast<Size>(count),
                  options.size.empty() ? 1 / factor : size / count, options);
  }
  return x;
}

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  const Size axes = x.rank() - 2;
  if ((axes != 2 && axes != 3) || grid.rank() != x.rank() || grid.size(-1) != axes ||
      grid.size(0) != x.size(0) || detail::AroundAxes(x.shape(), 1).inner == 0) {
    fail(
        "grid_sample: {} and {} are not [batch, channels, height, width] and [batch, rows, "
        "columns, 2], nor the same in three dimensions",
        x.shape(), grid.shape());
  }
  const DType dtype = detail::float_type("grid_sample", {x, grid});
  const Size batch = x.size(0), channels = x.size(1),
             points = detail::AroundAxes(grid.shape(), 1, axes).size;
  const Tensor coordinates = reshape(to(grid, dtype), {batch, points, axes});
  detail::Tensors operands{to(x, dtype)};
  for (Size k = 0; k < axes; ++k)
    operands.push_back(in_pixels(select(coordinates, 2, axes - 1 - k), x.size(2 + k), options));
  return reshape(
      sampled(operands, options),
      detail::spliced(detail::spliced(grid.shape(), axes + 1, {}), 0, {batch, channels}));
}

Tensor pixel_shuffle(const Tensor& x, Size factor) {
  if (x.rank() < 3 || factor < 1 || x.size(-3) % factor != 0 || x.size(-3) / factor % factor != 0)
    fail(
        "pixel_shuffle: {} is not [..., channels, height, width] with channels that divide by the "
        "square of {}",
        x.shape(), factor);
  Shape shape = x.shape();
  const Size height = shape[-2], width = shape[-1];
  shape[-3] /= factor * factor;
  shape[-2] *= factor;
  shape[-1] *= factor;
  const Size planes = detail::AroundAxes(shape, x.rank() - 2).outer;
  return reshape(permute(reshape(x, {planes, factor, factor, height, width}), {0, 3, 1, 4, 2}),
                 shape);
}

}  // namespace spool

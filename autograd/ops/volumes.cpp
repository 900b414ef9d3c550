// Each op is the one in two dimensions, over planes, with the depth handled before or after.

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/tensor/detail/rewording.hpp>

namespace spool {

using detail::fail;

namespace {

Size2 in_plane(Size3 size) { return {size.height, size.width}; }

/// Runs `body` on the input with its batch axis. An error from a plane's op names this one.
Tensor over_volumes(std::string_view op, const Tensor& x, const auto& body) {
  if (x.rank() != 4 && x.rank() != 5)
    fail("{}: the input {} is not [batch, channels, depth, height, width]", op, x.shape());
  return detail::naming(fmt::format("{}, on {}", op, x.shape()), [&] {
    return x.rank() == 5 ? body(x) : squeeze(body(unsqueeze(x, 0)), 0);
  });
}

void check_filters(const Tensor& weight, Size channels, Size wanted, Size3 stride, Size3 padding,
                   Size3 dilation) {
  if (channels != wanted || weight.size(2) < 1)
    fail("the weight {} does not suit {} channels", weight.shape(), channels);
  if (stride.depth < 1 || dilation.depth < 1 || padding.depth < 0)
    fail("in depth, the stride is {}, the dilation {} and the padding {}", stride.depth,
         dilation.depth, padding.depth);
}

void require_five_axes(const Tensor& weight) {
  if (weight.rank() != 5) fail("the weight {} does not have five axes", weight.shape());
}

/// `[windows, taps]`, flattened: the plane that each tap of each window meets.
Tensor planes_met(const Tensor& beside, Size windows, Size taps, Size stride, Size dilation) {
  const detail::DeviceOf there(beside);
  return flatten(unsqueeze(there.arange(windows) * stride, 1) + there.arange(taps) * dilation);
}

/// `pool(images, along depth)` is called on the planes, and then on their rows of depth.
Tensor pooled_twice(const Tensor& x, const auto& pool) {
  const Tensor planes = pool(flatten(x, 1, 2), false);
  const Size height = planes.size(2), width = planes.size(3);
  const Tensor all = pool(reshape(planes, {x.size(0), x.size(1), x.size(2), height * width}), true);
  return reshape(all, {x.size(0), x.size(1), all.size(2), height, width});
}

Size2 part_of(Size3 size, bool of_depth, Size across) {
  return of_depth ? Size2(size.depth, across) : in_plane(size);
}

}  // namespace

// A window's planes become channels.
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias,
              const Conv3dOptions& o) {
  return over_volumes("conv3d", input, [&](const Tensor& x) {
    require_five_axes(weight);
    check_filters(weight, x.size(1), weight.size(1) * o.groups, o.stride, o.padding, o.dilation);
    const Size batch = x.size(0), taps = weight.size(2);
    const Size room = x.size(2) + 2 * o.padding.depth - (taps - 1) * o.dilation.depth;
    if (room < 1) fail("the kernel of {} is deeper than the padded input", weight.shape());
    const Size depth = (room - 1) / o.stride.depth + 1;
    const Tensor padded =
        o.padding.depth == 0 ? x : pad(x, {0, 0, 0, 0, o.padding.depth, o.padding.depth});
    const Tensor windows = reshape(
        index_select(padded, 2, planes_met(x, depth, taps, o.stride.depth, o.dilation.depth)),
        {batch, x.size(1), depth, taps, x.size(3), x.size(4)});
    const Tensor y = conv2d(
        flatten(flatten(transpose(windows, 1, 2), 2, 3), 0, 1), flatten(weight, 1, 2), bias,
        {in_plane(o.stride), {o.padding.height, o.padding.width}, in_plane(o.dilation), o.groups});
    return transpose(reshape(y, detail::spliced(y.shape(), 0, {batch, depth})), 1, 2);
  });
}

// Each plane gives a channel for each tap, and those are added where they land.
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose3dOptions& o) {
  return over_volumes("conv_transpose3d", input, [&](const Tensor& x) {
    require_five_axes(weight);
    check_filters(weight, x.size(1), weight.size(0), o.stride, o.padding, o.dilation);
    const Size batch = x.size(0), planes = x.size(2), taps = weight.size(2),
               out = weight.size(1) * o.groups;
    const Size extra = o.output_padding.depth,
               whole = (planes - 1) * o.stride.depth + (taps - 1) * o.dilation.depth + 1 + extra;
    if (extra < 0 || extra >= std::max(o.stride.depth, o.dilation.depth))
      fail("output_padding is {}; it must be below the stride or the dilation", extra);
    if (whole <= 2 * o.padding.depth) fail("a padding of {} leaves no output", o.padding.depth);
    if (bias.defined() && bias.shape() != Shape{out})
      fail("the bias is {}, not [{}]", bias.shape(), out);
    const Tensor y = conv_transpose2d(flatten(transpose(x, 1, 2), 0, 1), flatten(weight, 1, 2), {},
                                      {in_plane(o.stride), in_plane(o.padding),
                                       in_plane(o.output_padding), o.groups, in_plane(o.dilation)});
    const Tensor parts = flatten(
        transpose(reshape(y, {batch, planes, out, taps, y.size(2), y.size(3)}), 1, 2), 2, 3);
    const Tensor sums =
        index_add(detail::DeviceOf(y).zeros(detail::resized(parts.shape(), 2, whole), y.dtype()), 2,
                  planes_met(x, planes, taps, o.stride.depth, o.dilation.depth), parts);
    const Tensor cropped = slice(sums, 2, o.padding.depth, whole - o.padding.depth);
    return bias.defined() ? cropped + reshape(bias, {out, 1, 1, 1}) : cropped;
  });
}

Tensor max_pool3d(const Tensor& input, Size3 kernel, const MaxPool3dOptions& o) {
  const auto pool = [&](const Tensor& images, bool of_depth) {
    return max_pool2d(
        images, part_of(kernel, of_depth, 1),
        {part_of(o.stride.value_or(kernel), of_depth, 1), part_of(o.padding, of_depth, 0),
         part_of(o.dilation, of_depth, 1), o.ceil_mode});
  };
  return over_volumes("max_pool3d", input, [&](const Tensor& x) { return pooled_twice(x, pool); });
}

Tensor avg_pool3d(const Tensor& input, Size3 kernel, const AvgPool3dOptions& o) {
  const auto pool = [&](const Tensor& images, bool of_depth) {
    return avg_pool2d(images, part_of(kernel, of_depth, 1),
                      {part_of(o.stride.value_or(kernel), of_depth, 1),
                       part_of(o.padding, of_depth, 0), o.ceil_mode, o.count_include_pad,
                       o.divisor_override && of_depth ? 1 : o.divisor_override});
  };
  return over_volumes("avg_pool3d", input, [&](const Tensor& x) { return pooled_twice(x, pool); });
}

}  // namespace spool

#include <spool/nn/convolution.hpp>
#include <spool/nn/detail/layer_checks.hpp>
#include <spool/nn/volumes.hpp>

namespace spool::nn {

using detail::fail;
using detail::is_unknown;

namespace {

enum class Direction : std::uint8_t { forward, transposed };

bool is_zero(Size2 size) { return size.height == 0 && size.width == 0; }
bool is_zero(Size3 size) { return size.depth == 0 && size.height == 0 && size.width == 0; }

Parameter filters(std::string_view layer, Direction direction, Size in, Size out, Shape shape,
                  const auto& options) {
  const Size groups = detail::checked_count(layer, "groups", options.groups);
  for (const Size size : shape) detail::checked_count(layer, "the kernel size", size);
  for (const Size channels :
       {detail::checked_width(layer, "in", in), detail::checked_count(layer, "out", out)}) {
    if (!is_unknown(channels) && channels % groups != 0)
      fail("{}: {} channels do not divide into {} groups", layer, channels, groups);
  }
  if (direction == Direction::transposed) {
    std::swap(in, out);
  } else if (!is_zero(options.output_padding)) {
    fail("{}: only ConvTranspose2d and ConvTranspose3d take output_padding", layer);
  }
  shape.insert(0, is_unknown(in) ? infer : in / groups);
  shape.insert(0, out);
  return {shape, options.weight_init, options.dtype};
}

Parameter bias_of(const Parameter& weight, Size out, const auto& options) {
  return options.bias ? detail::bias_for(weight, out, options.bias_init) : Parameter();
}

ConvOptions sliding(const ConvLayerOptions& options) {
  return {options.stride, options.padding, options.dilation, options.groups};
}

/// Checks the channels of `x`, and infers them if need be.
void prepare(std::string_view layer, Direction direction, const Tensor& x, const Parameter& weight,
             const Parameter& bias, Size groups) {
  const bool is_forward = direction == Direction::forward;
  const Size rank = weight.rank(), in = is_forward ? weight.size(1) * groups : weight.size(0);
  if ((x.rank() != rank && x.rank() != rank - 1) || (!is_unknown(in) && x.size(1 - rank) != in)) {
    fail("{}: the input is {}, but the layer wants [batch, {}, {}]", layer, x.shape(),
         is_unknown(in) ? "channels" : std::to_string(in),
         rank == 3   ? "length"
         : rank == 4 ? "height, width"
                     : "depth, height, width");
  }
  Shape shape = weight.shape();
  shape[is_forward ? 1 : 0] = x.size(1 - rank) / (is_forward ? groups : 1);
  infer_shape(weight, shape);
  infer_shape(bias, {is_forward ? shape[0] : shape[1] * groups});
}

}  // namespace

Conv1d::Conv1d(Size in, Size out, Size kernel, const ConvLayerOptions& layer_options,
               Location location) try
    : weight(filters("Conv1d", Direction::forward, in, out, {kernel}, layer_options)),
      bias(bias_of(weight, out, layer_options)),
      options(sliding(layer_options)) {
  detail::place(*this, location);
} catch (Error& error) {
  detail::blame_layer(error, location);
}

Tensor Conv1d::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, weight);
  prepare("Conv1d", Direction::forward, x, weight, bias, options.groups);
  return conv1d(x, weight, bias, options);
}

Conv2d::Conv2d(Size in, Size out, Size2 kernel, const ConvLayerOptions& layer_options,
               Location location) try
    : weight(filters("Conv2d", Direction::forward, in, out, {kernel.height, kernel.width},
                     layer_options)),
      bias(bias_of(weight, out, layer_options)),
      options(sliding(layer_options)) {
  detail::place(*this, location);
} catch (Error& error) {
  detail::blame_layer(error, location);
}

Tensor Conv2d::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, weight);
  prepare("Conv2d", Direction::forward, x, weight, bias, options.groups);
  return conv2d(x, weight, bias, options);
}

ConvTranspose2d::ConvTranspose2d(Size in, Size out, Size2 kernel,
                                 const ConvLayerOptions& layer_options, Location location) try
    : weight(filters("ConvTranspose2d", Direction::transposed, in, out,
                     {kernel.height, kernel.width}, layer_options)),
      bias(bias_of(weight, out, layer_options)),
      options{layer_options.stride,
              {layer_options.padding.height, layer_options.padding.width},
              layer_options.output_padding,
              layer_options.groups,
              layer_options.dilation} {
  if (layer_options.padding.keeps_size) fail("ConvTranspose2d: cannot take Padding::same()");
  detail::place(*this, location);
} catch (Error& error) {
  detail::blame_layer(error, location);
}

Tensor ConvTranspose2d::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, weight);
  prepare("ConvTranspose2d", Direction::transposed, x, weight, bias, options.groups);
  return conv_transpose2d(x, weight, bias, options);
}

Conv3d::Conv3d(Size in, Size out, Size3 kernel, const Conv3dLayerOptions& layer_options,
               Location location) try
    : weight(filters("Conv3d", Direction::forward, in, out,
                     {kernel.depth, kernel.height, kernel.width}, layer_options)),
      bias(bias_of(weight, out, layer_options)),
      options{layer_options.stride, layer_options.padding, layer_options.dilation,
              layer_options.groups} {
  detail::place(*this, location);
} catch (Error& error) {
  detail::blame_layer(error, location);
}

Tensor Conv3d::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, weight);
  prepare("Conv3d", Direction::forward, x, weight, bias, options.groups);
  return conv3d(x, weight, bias, options);
}

ConvTranspose3d::ConvTranspose3d(Size in, Size out, Size3 kernel,
                                 const Conv3dLayerOptions& layer_options, Location location) try
    : weight(filters("ConvTranspose3d", Direction::transposed, in, out,
                     {kernel.depth, kernel.height, kernel.width}, layer_options)),
      bias(bias_of(weight, out, layer_options)),
      options{layer_options.stride, layer_options.padding, layer_options.output_padding,
              layer_options.groups, layer_options.dilation} {
  detail::place(*this, location);
} catch (Error& error) {
  detail::blame_layer(error, location);
}

Tensor ConvTranspose3d::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, weight);
  prepare("ConvTranspose3d", Direction::transposed, x, weight, bias, options.groups);
  return conv_transpose3d(x, weight, bias, options);
}

}  // namespace spool::nn

#include <spool/nn/convolution.hpp>
#include <spool/nn/detail/layer_checks.hpp>

namespace spool::nn {

using detail::fail;
using detail::is_unknown;

namespace {

enum class Direction : std::uint8_t { forward, transposed };

Parameter filters(std::string_view layer, Direction direction, Size in, Size out, Shape shape,
                  const ConvLayerOptions& options) {
  const Size groups = detail::checked_count(layer, "groups", options.groups);
  for (const Size size : shape) detail::checked_count(layer, "the kernel size", size);
  for (const Size channels :
       {detail::checked_width(layer, "in", in), detail::checked_count(layer, "out", out)}) {
    if (!is_unknown(channels) && channels % groups != 0)
      fail("{}: {} channels do not divide into {} groups", layer, channels, groups);
  }
  if (direction == Direction::transposed) {
    if (options.padding.keeps_size) fail("{}: cannot take Padding::same()", layer);
    std::swap(in, out);
  } else if (options.output_padding.height != 0 || options.output_padding.width != 0) {
    fail("{}: only ConvTranspose2d takes output_padding", layer);
  }
  shape.insert(0, is_unknown(in) ? infer : in / groups);
  shape.insert(0, out);
  return {shape, options.weight_init, options.dtype};
}

Parameter bias_of(const Parameter& weight, Size out, const ConvLayerOptions& options) {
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
         is_unknown(in) ? "channels" : std::to_string(in), rank == 3 ? "length" : "height, width");
  }
  Shape shape = weight.shape();
  shape[is_forward ? 1 : 0] = x.size(1 - rank) / (is_forward ? groups : 1);
  infer_shape(weight, shape);
  infer_shape(bias, {is_forward ? shape[0] : shape[1] * groups});
}

}  // namespace

Conv1d::Conv1d(Size in, Size out, Size kernel, const ConvLayerOptions& layer_options,
               Location location)
    : weight(filters("Conv1d", Direction::forward, in, out, {kernel}, layer_options)),
      bias(bias_of(weight, out, layer_options)),
      options(sliding(layer_options)) {
  detail::place(*this, location);
}

Tensor Conv1d::operator()(const Tensor& x) const {
  prepare("Conv1d", Direction::forward, x, weight, bias, options.groups);
  return conv1d(x, weight, bias, options);
}

Conv2d::Conv2d(Size in, Size out, Size2 kernel, const ConvLayerOptions& layer_options,
               Location location)
    : weight(filters("Conv2d", Direction::forward, in, out, {kernel.height, kernel.width},
                     layer_options)),
      bias(bias_of(weight, out, layer_options)),
      options(sliding(layer_options)) {
  detail::place(*this, location);
}

Tensor Conv2d::operator()(const Tensor& x) const {
  prepare("Conv2d", Direction::forward, x, weight, bias, options.groups);
  return conv2d(x, weight, bias, options);
}

ConvTranspose2d::ConvTranspose2d(Size in, Size out, Size2 kernel,
                                 const ConvLayerOptions& layer_options, Location location)
    : weight(filters("ConvTranspose2d", Direction::transposed, in, out,
                     {kernel.height, kernel.width}, layer_options)),
      bias(bias_of(weight, out, layer_options)),
      options{layer_options.stride,
              {layer_options.padding.height, layer_options.padding.width},
              layer_options.output_padding,
              layer_options.groups,
              layer_options.dilation} {
  detail::place(*this, location);
}

Tensor ConvTranspose2d::operator()(const Tensor& x) const {
  prepare("ConvTranspose2d", Direction::transposed, x, weight, bias, options.groups);
  return conv_transpose2d(x, weight, bias, options);
}

}  // namespace spool::nn

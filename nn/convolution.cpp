#include <spool/nn/detail/layer_checks.hpp>
#include <spool/nn/volumes.hpp>

namespace spool::detail {
namespace {

using nn::Conv3dLayerOptions;
using nn::ConvLayerOptions;

Shape sizes_of(Size size) { return {size}; }
Shape sizes_of(Size2 size) { return {size.height, size.width}; }
Shape sizes_of(Size3 size) { return {size.depth, size.height, size.width}; }

template <class Options>
constexpr bool is_transposed = requires(Options options) { options.output_padding; };

template <class Kernel, class Options>
std::string_view convolution_name() {
  constexpr std::array names{"Conv1d",          "Conv2d",          "Conv3d",
                             "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"};
  return names.at(sizes_of(Kernel(1)).size() + (is_transposed<Options> ? 2 : -1));
}

}  // namespace

template <class Kernel, class LayerOptions, class Options, auto& Op>
Convolution<Kernel, LayerOptions, Options, Op>::Convolution(Size in, Size out, Kernel kernel,
                                                            const LayerOptions& given,
                                                            Location location) {
  const Constructing constructing(*this, location);
  const std::string_view name = convolution_name<Kernel, Options>();
  options.stride = given.stride;
  options.padding = given.padding;  // NOLINT(*-slicing)
  options.dilation = given.dilation;
  options.groups = checked_count(name, "groups", given.groups);
  if constexpr (is_transposed<Options>) {
    options.output_padding = given.output_padding;
    if constexpr (requires { given.padding.keeps_size; }) {
      if (given.padding.keeps_size) fail("{}: cannot take Padding::same()", name);
    }
  } else if (std::ranges::any_of(sizes_of(given.output_padding), std::identity{})) {
    fail("{}: only a transposed convolution takes output_padding", name);
  }
  Shape shape = sizes_of(kernel);
  for (const Size size : shape) checked_count(name, "the kernel size", size);
  for (const Size channels : {checked_width(name, "in", in), checked_count(name, "out", out)}) {
    if (!is_unknown(channels) && channels % options.groups != 0)
      fail("{}: {} channels do not divide into {} groups", name, channels, options.groups);
  }
  const auto [whole, grouped] = is_transposed<Options> ? std::pair(in, out) : std::pair(out, in);
  shape.insert(0, is_unknown(grouped) ? nn::infer : grouped / options.groups);
  weight = Parameter(prefixed(whole, shape), given.weight_init, given.dtype);
  if (given.bias) bias = bias_for(weight, out, given.bias_init);
}

template <class Kernel, class LayerOptions, class Options, auto& Op>
Tensor Convolution<Kernel, LayerOptions, Options, Op>::operator()(const Tensor& x) const {
  const auto running = entering(*this, weight);
  // The weight has the input channels on this axis, in so many parts.
  const auto [axis, parts] =
      is_transposed<Options> ? std::pair(0, Size{1}) : std::pair(1, options.groups);
  const Size rank = weight.rank(), in = weight.size(axis) * parts;
  if ((x.rank() != rank && x.rank() != rank - 1) || (!is_unknown(in) && x.size(1 - rank) != in)) {
    fail("{}: the input is {}, but the layer wants [batch, {}, {}]",
         convolution_name<Kernel, Options>(), x.shape(),
         is_unknown(in) ? "channels" : std::to_string(in),
         std::array{"length", "height, width", "depth, height, width"}.at(rank - 3));
  }
  nn::infer_shape(weight, resized(weight.shape(), axis, x.size(1 - rank) / parts));
  nn::infer_shape(bias, {weight.size(1 - axis) * options.groups / parts});
  return Op(x, weight, bias, options);
}

template struct Convolution<Size, ConvLayerOptions, ConvOptions, conv1d>;
template struct Convolution<Size2, ConvLayerOptions, ConvOptions, conv2d>;
template struct Convolution<Size, ConvLayerOptions, ConvTransposeOptions, conv_transpose1d>;
template struct Convolution<Size2, ConvLayerOptions, ConvTransposeOptions, conv_transpose2d>;
template struct Convolution<Size3, Conv3dLayerOptions, Conv3dOptions, conv3d>;
template struct Convolution<Size3, Conv3dLayerOptions, ConvTranspose3dOptions, conv_transpose3d>;

}  // namespace spool::detail

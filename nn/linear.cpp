#include <spool/autograd/ops/activations.hpp>
#include <spool/autograd/ops/products.hpp>
#include <spool/nn/detail/layer_checks.hpp>
#include <spool/nn/linear.hpp>

namespace spool::nn {

using detail::bias_for;
using detail::checked_probability;

namespace {

Parameter weight_for(std::string_view layer, Size in, Size out, const auto& options) {
  return {{detail::checked_width(layer, "out", out), detail::checked_width(layer, "in", in)},
          options.weight_init,
          options.dtype};
}

Tensor project(std::string_view layer, const Tensor& x, const Parameter& weight,
               const Parameter& bias) {
  detail::require_width(layer, x, weight.size(1));
  infer_shape(weight, {infer, x.size(-1)});
  infer_shape(bias, {weight.size(0)});
  return linear(x, weight, bias);
}

}  // namespace

Linear::Linear(Size in, Size out, const LinearOptions& options, Location location) {
  const detail::Constructing constructing(*this, location);
  weight = weight_for("Linear", in, out, options);
  bias = options.bias ? bias_for(weight, out, options.bias_init) : Parameter();
}

Tensor Linear::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, weight);
  return project("Linear", x, weight, bias);
}

Affine::Affine(Size in, Size out, const AffineOptions& options, Location location) {
  const detail::Constructing constructing(*this, location);
  weight = weight_for("Affine", in, out, options);
  bias = bias_for(weight, out, options.bias_init);
  dropout = Dropout(checked_probability(
      "Affine", "dropout * drop_factor",
      checked_probability("Affine", "dropout", options.dropout) * options.drop_factor));
}

Tensor Affine::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, weight);
  return dropout(project("Affine", x, weight, bias));
}

GeluLayer::GeluLayer(Size in, Size out, const GeluLayerOptions& options, Location location) {
  const detail::Constructing constructing(*this, location);
  weight = weight_for("GeluLayer", in, out, options);
  bias = bias_for(weight, out, options.bias_init);
  dropout = Dropout(checked_probability("GeluLayer", "dropout", options.dropout));
  if (options.normalize) norm = LayerNorm1D(out, {.dtype = options.dtype});
}

Tensor GeluLayer::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, weight);
  const Tensor y = gelu(project("GeluLayer", x, weight, bias));
  return dropout(norm ? (*norm)(y) : y);
}

}  // namespace spool::nn

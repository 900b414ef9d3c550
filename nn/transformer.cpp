#include <spool/autograd/ops.hpp>
#include <spool/nn/attention.hpp>
#include <spool/nn/detail/caching.hpp>
#include <spool/nn/detail/layer_checks.hpp>

namespace spool::nn {
namespace {

MultiheadAttention attention_for(Size width, Size heads, const TransformerOptions& options,
                                 Location location) {
  return {width,
          heads,
          {.dropout = options.dropout, .batch_first = options.batch_first, .dtype = options.dtype},
          location};
}

Linear linear_for(Size in, Size out, const TransformerOptions& options, Location location) {
  return {in, out, {.dtype = options.dtype, .weight_init = options.weight_init}, location};
}

Tensor residual(const auto& layer, const LayerNorm1D& norm, const Tensor& x, const auto& block) {
  return layer.norm_first ? x + layer.dropout(block(norm(x))) : norm(x + layer.dropout(block(x)));
}

Tensor feed_forward(const auto& layer, const LayerNorm1D& norm, const Tensor& x) {
  return residual(layer, norm, x, [&](const Tensor& h) {
    return layer.linear2(layer.dropout(layer.activation(layer.linear1(h))));
  });
}

/// `rest` are the arguments of the self-attention after its input.
Tensor encode(const TransformerEncoderLayer& layer, const Tensor& x, auto&... rest) {
  detail::require_width("TransformerEncoderLayer", x, layer.norm1.gamma.size(0));
  const auto itself = [&](const Tensor& h) { return layer.self_attn(h, rest...); };
  return feed_forward(layer, layer.norm2, residual(layer, layer.norm1, x, itself));
}

Tensor decode(const TransformerDecoderLayer& layer, const Tensor& x, const Tensor& memory,
              const AttentionMasks& memory_masks, auto&... rest) {
  for (const Tensor* input : {&x, &memory})
    detail::require_width("TransformerDecoderLayer", *input, layer.norm1.gamma.size(0));
  const auto itself = [&](const Tensor& h) { return layer.self_attn(h, rest...); };
  const auto across = [&](const Tensor& h) {
    return layer.multihead_attn(h, memory, memory, memory_masks);
  };
  return feed_forward(
      layer, layer.norm3,
      residual(layer, layer.norm2, residual(layer, layer.norm1, x, itself), across));
}

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(Size width, Size heads,
                                                 const TransformerOptions& options,
                                                 Location location)
    : self_attn(attention_for(width, heads, options, location)),
      linear1(linear_for(width, options.dim_feedforward, options, location)),
      linear2(linear_for(options.dim_feedforward, width, options, location)),
      norm1(width, {options.layer_norm_eps, options.dtype}, location),
      norm2(width, {options.layer_norm_eps, options.dtype}, location),
      dropout(options.dropout, location),
      activation(options.activation),
      norm_first(options.norm_first) {}

Tensor TransformerEncoderLayer::operator()(const Tensor& x, const AttentionMasks& masks) const {
  const auto running = detail::entering(*this, linear1.weight);
  return encode(*this, x, masks);
}

Tensor TransformerEncoderLayer::operator()(const Tensor& x, KVCache& cache,
                                           const AttentionMasks& masks) const {
  const auto running = detail::entering(*this, linear1.weight);
  return detail::undoing_on_error(cache, [&] { return encode(*this, x, cache, masks); });
}

TransformerDecoderLayer::TransformerDecoderLayer(Size width, Size heads,
                                                 const TransformerOptions& options,
                                                 Location location)
    : self_attn(attention_for(width, heads, options, location)),
      multihead_attn(attention_for(width, heads, options, location)),
      linear1(linear_for(width, options.dim_feedforward, options, location)),
      linear2(linear_for(options.dim_feedforward, width, options, location)),
      norm1(width, {options.layer_norm_eps, options.dtype}, location),
      norm2(width, {options.layer_norm_eps, options.dtype}, location),
      norm3(width, {options.layer_norm_eps, options.dtype}, location),
      dropout(options.dropout, location),
      activation(options.activation),
      norm_first(options.norm_first) {}

Tensor TransformerDecoderLayer::operator()(const Tensor& x, const Tensor& memory,
                                           const AttentionMasks& masks,
                                           const AttentionMasks& memory_masks) const {
  const auto running = detail::entering(*this, linear1.weight);
  return decode(*this, x, memory, memory_masks, masks);
}

Tensor TransformerDecoderLayer::operator()(const Tensor& x, const Tensor& memory, KVCache& cache,
                                           const AttentionMasks& masks,
                                           const AttentionMasks& memory_masks) const {
  const auto running = detail::entering(*this, linear1.weight);
  return detail::undoing_on_error(
      cache, [&] { return decode(*this, x, memory, memory_masks, cache, masks); });
}

}  // namespace spool::nn

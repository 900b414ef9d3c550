#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/nn/attention.hpp>
#include <spool/nn/detail/layer_checks.hpp>

namespace spool::nn {

using detail::fail;

namespace {

constexpr std::string_view name = "MultiheadAttention";

void check_sequences(const MultiheadAttention& layer, const Tensor& query, const Tensor& key,
                     const Tensor& value) {
  const Size width = layer.in_proj_weight.size(1), batch_axis = layer.batch_first ? 0 : 1;
  const bool fit = (query.rank() == 2 || query.rank() == 3) && key.rank() == query.rank() &&
                   key.shape() == value.shape() && query.size(-1) == width &&
                   key.size(-1) == width &&
                   (query.rank() == 2 || query.size(batch_axis) == key.size(batch_axis));
  if (fit) return;
  fail(
      "{}: the query, key and value are {}, {} and {}, but the layer wants [{}, {}], with one time "
      "for keys and values",
      name, query.shape(), key.shape(), value.shape(),
      layer.batch_first ? "batch, time" : "time, batch", width);
}

/// Both masks as one, to add to `[batch, heads, queries, keys]`.
Tensor combined_mask(const AttentionMasks& masks, const Tensor& keys, bool is_batched) {
  if (is_batched && masks.mask.defined() && masks.mask.rank() == 3 && masks.mask.size(0) != 1) {
    fail(
        "{}: the mask {} could be by example or by head; make it [batch, 1, queries, keys] or [1, "
        "heads, queries, keys]",
        name, masks.mask.shape());
  }
  const Tensor& padding = masks.key_padding_mask;
  if (!padding.defined()) return masks.mask;
  const Size batch = keys.size(0), count = keys.size(2);
  const Shape wanted = is_batched ? Shape{batch, count} : Shape{count};
  if (padding.shape() != wanted || padding.dtype() == DType::i64) {
    fail("{}: key_padding_mask is {}{}, but must be boolean or float, and {}", name,
         padding.dtype(), padding.shape(), wanted);
  }
  const Tensor by_key = reshape(padding, {batch, 1, 1, count});
  const Tensor added = padding.dtype() == DType::boolean
                           ? where(by_key, -HUGE_VAL, zeros({}, keys.dtype()))
                           : by_key;
  if (!masks.mask.defined()) return added;
  return is_floating(masks.mask.dtype()) ? added + masks.mask : where(masks.mask, added, -HUGE_VAL);
}

/// Attention over sequences that are already projected.
Tensor attend(const MultiheadAttention& layer, const std::array<Tensor, 3>& projected,
              const AttentionMasks& masks) {
  const bool is_batched = projected[0].rank() == 3;
  const auto by_head = [&](const Tensor& x) {
    const Tensor rows = !is_batched ? unsqueeze(x, 0) : layer.batch_first ? x : transpose(x, 0, 1);
    return transpose(
        reshape(rows, {rows.size(0), rows.size(1), layer.heads, rows.size(2) / layer.heads}), 1, 2);
  };
  const Tensor keys = by_head(projected[1]);
  const Tensor mixed = scaled_dot_product_attention(
      by_head(projected[0]), keys, by_head(projected[2]),
      {.mask = combined_mask(masks, keys, is_batched),
       .is_causal = masks.is_causal,
       .dropout = layer.dropout.mode.training() ? layer.dropout.p : 0});
  const Axes order = is_batched && !layer.batch_first ? Axes{2, 0, 1, 3} : Axes{0, 2, 1, 3};
  return layer.out_proj(reshape(permute(mixed, order), projected[0].shape()));
}

}  // namespace

MultiheadAttention::MultiheadAttention(Size width, Size head_count,
                                       const MultiheadAttentionOptions& options, Location location)
    : in_proj_weight({3 * detail::checked_count(name, "width", width), width}, options.weight_init,
                     options.dtype),
      in_proj_bias(options.bias ? Parameter({3 * width}, init::zeros, options.dtype) : Parameter()),
      out_proj(width, width,
               {.bias = options.bias, .dtype = options.dtype, .bias_init = init::zeros}),
      dropout(detail::checked_probability(name, "dropout", options.dropout)),
      heads(detail::checked_count(name, "heads", head_count)),
      batch_first(options.batch_first) {
  if (width % heads != 0)
    fail("{}: a width of {} does not divide into {} heads", name, width, heads);
  detail::place(*this, location);
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionMasks& masks) const {
  check_sequences(*this, query, key, value);
  const auto w = chunk<3>(in_proj_weight);
  const auto b = in_proj_bias.defined() ? chunk<3>(in_proj_bias) : std::array<Tensor, 3>();
  return attend(*this,
                {linear(query, w[0], b[0]), linear(key, w[1], b[1]), linear(value, w[2], b[2])},
                masks);
}

Tensor MultiheadAttention::operator()(const Tensor& x, const AttentionMasks& masks) const {
  check_sequences(*this, x, x, x);
  return attend(*this, chunk<3>(linear(x, in_proj_weight, in_proj_bias), -1), masks);
}

TransformerEncoderLayer::TransformerEncoderLayer(Size width, Size heads,
                                                 const TransformerOptions& options,
                                                 Location location)
    : self_attn(
          width, heads,
          {.dropout = options.dropout, .batch_first = options.batch_first, .dtype = options.dtype}),
      linear1(width, options.dim_feedforward,
              {.dtype = options.dtype, .weight_init = options.weight_init}),
      linear2(options.dim_feedforward, width,
              {.dtype = options.dtype, .weight_init = options.weight_init}),
      norm1(width, {options.layer_norm_eps, options.dtype}),
      norm2(width, {options.layer_norm_eps, options.dtype}),
      dropout(options.dropout),
      activation(options.activation),
      norm_first(options.norm_first) {
  detail::place(*this, location);
}

Tensor TransformerEncoderLayer::operator()(const Tensor& x, const AttentionMasks& masks) const {
  detail::require_width("TransformerEncoderLayer", x, norm1.gamma.size(0));
  const auto attention = [&](const Tensor& h) { return dropout(self_attn(h, masks)); };
  const auto feed_forward = [&](const Tensor& h) {
    return dropout(linear2(dropout(activation(linear1(h)))));
  };
  if (norm_first) {
    const Tensor h = x + attention(norm1(x));
    return h + feed_forward(norm2(h));
  }
  const Tensor h = norm1(x + attention(x));
  return norm2(h + feed_forward(h));
}

}  // namespace spool::nn

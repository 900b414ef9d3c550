#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/nn/attention.hpp>
#include <spool/nn/detail/caching.hpp>
#include <spool/nn/detail/layer_checks.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::nn {

using detail::fail;

namespace {

constexpr std::string_view name = "MultiheadAttention";

/// They are drawn before `out_proj`, and so before the constructor's body.
Parameter input_weights(Size width, const MultiheadAttentionOptions& options, Location location) {
  const detail::RunningLayer running(options, location);
  return {
      {3 * detail::checked_count(name, "width", width), width}, options.weight_init, options.dtype};
}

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
  Tensor added = padding.dtype() == DType::boolean
                     ? where(by_key, -HUGE_VAL, detail::DeviceOf(keys).zeros({}, keys.dtype()))
                     : by_key;
  if (!masks.mask.defined()) return added;
  return is_floating(masks.mask.dtype()) ? added + masks.mask : where(masks.mask, added, -HUGE_VAL);
}

using Projected = std::array<Tensor, 3>;

Projected project(const MultiheadAttention& layer, const Tensor& query, const Tensor& key,
                  const Tensor& value) {
  check_sequences(layer, query, key, value);
  const auto w = chunk<3>(layer.in_proj_weight);
  const auto b = layer.in_proj_bias.defined() ? chunk<3>(layer.in_proj_bias) : Projected();
  return {linear(query, w[0], b[0]), linear(key, w[1], b[1]), linear(value, w[2], b[2])};
}

Projected project(const MultiheadAttention& layer, const Tensor& x) {
  check_sequences(layer, x, x, x);
  return chunk<3>(linear(x, layer.in_proj_weight, layer.in_proj_bias), -1);
}

/// `cache` may be null.
Tensor attend(const MultiheadAttention& layer, const Projected& projected, KVCache* cache,
              const AttentionMasks& masks) {
  const bool is_batched = projected[0].rank() == 3;
  const auto by_head = [&](const Tensor& x) {
    const Tensor rows = !is_batched ? unsqueeze(x, 0) : layer.batch_first ? x : transpose(x, 0, 1);
    return transpose(
        reshape(rows, {rows.size(0), rows.size(1), layer.heads, rows.size(2) / layer.heads}), 1, 2);
  };
  Tensor keys = by_head(projected[1]), values = by_head(projected[2]);
  if (cache != nullptr) {
    cache->append(keys, values);
    keys = cache->keys();
    values = cache->values();
  }
  const Tensor mixed = scaled_dot_product_attention(
      by_head(projected[0]), keys, values,
      {.mask = combined_mask(masks, keys, is_batched),
       .is_causal = masks.is_causal,
       .dropout = layer.dropout.mode.training() ? layer.dropout.p : 0,
       .causal_alignment =
           cache != nullptr ? CausalAlignment::last_key : CausalAlignment::first_key});
  const Axes order = is_batched && !layer.batch_first ? Axes{2, 0, 1, 3} : Axes{0, 2, 1, 3};
  return layer.out_proj(reshape(permute(mixed, order), projected[0].shape()));
}

}  // namespace

MultiheadAttention::MultiheadAttention(Size width, Size head_count,
                                       const MultiheadAttentionOptions& options, Location location)
    : in_proj_weight(input_weights(width, options, location)),
      out_proj(width, width,
               {.bias = options.bias, .dtype = options.dtype, .bias_init = init::zeros}, location),
      batch_first(options.batch_first) {
  const detail::Constructing constructing(*this, location);
  if (options.bias) in_proj_bias = Parameter({3 * width}, init::zeros, options.dtype);
  dropout = Dropout(detail::checked_probability(name, "dropout", options.dropout));
  heads = detail::checked_count(name, "heads", head_count);
  if (width % heads != 0)
    fail("{}: a width of {} does not divide into {} heads", name, width, heads);
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionMasks& masks) const {
  const auto running = detail::entering(*this, in_proj_weight);
  return attend(*this, project(*this, query, key, value), nullptr, masks);
}

Tensor MultiheadAttention::operator()(const Tensor& x, const AttentionMasks& masks) const {
  const auto running = detail::entering(*this, in_proj_weight);
  return attend(*this, project(*this, x), nullptr, masks);
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      KVCache& cache, const AttentionMasks& masks) const {
  const auto running = detail::entering(*this, in_proj_weight);
  return detail::undoing_on_error(
      cache, [&] { return attend(*this, project(*this, query, key, value), &cache, masks); });
}

Tensor MultiheadAttention::operator()(const Tensor& x, KVCache& cache,
                                      const AttentionMasks& masks) const {
  const auto running = detail::entering(*this, in_proj_weight);
  return detail::undoing_on_error(cache,
                                  [&] { return attend(*this, project(*this, x), &cache, masks); });
}

}  // namespace spool::nn

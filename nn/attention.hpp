#pragma once

#include <spool/autograd/ops/activations.hpp>
#include <spool/nn/kv_cache.hpp>
#include <spool/nn/linear.hpp>

/// Sequences are `[time, batch, width]`, `[batch, time, width]` with `batch_first`, or `[time,
/// width]`.
namespace spool::nn {

struct AttentionMasks {
  /// `[batch, keys]`. Boolean, where true means "ignore"; or added to the scores.
  Tensor key_padding_mask = {};
  /// Broadcasts to `[batch, heads, queries, keys]`. Boolean, where true means "attend"; or added.
  Tensor mask = {};
  bool is_causal = false;
};

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  bool batch_first = false;
  DType dtype = default_dtype();
  /// Of the input projection.
  Initializer weight_init = init::xavier_uniform;
};

/// Projects its inputs, attends in `heads` equal parts of the width, and projects the result.
struct MultiheadAttention {
  MultiheadAttention(Size width, Size head_count, const MultiheadAttentionOptions& options = {},
                     Location location = Location::here());

  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionMasks& masks = {}) const;
  /// Self-attention.
  Tensor operator()(const Tensor& x, const AttentionMasks& masks = {}) const;

  /// These add the new keys and values to `cache`, and attend to all that it then holds. Masks
  /// cover all of those, and `is_causal` takes the queries for the last of them.
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value, KVCache& cache,
                    const AttentionMasks& masks = {}) const;
  Tensor operator()(const Tensor& x, KVCache& cache, const AttentionMasks& masks = {}) const;

  /// `[3 * width, width]` and `[3 * width]`: for the queries, the keys and the values.
  Parameter in_proj_weight, in_proj_bias;
  Linear out_proj;
  Dropout dropout;
  Size heads;
  bool batch_first;
  SPOOL_FIELDS(in_proj_weight, in_proj_bias, out_proj, dropout)
};

struct TransformerOptions {
  Size dim_feedforward = 2048;
  double dropout = 0.1;
  std::function<Tensor(const Tensor&)> activation = relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  /// Normalises the input of each block, not the sum after it.
  bool norm_first = false;
  DType dtype = default_dtype();
  /// Of the feed-forward block.
  Initializer weight_init = init::fan_in_uniform;
};

/// Self-attention and a feed-forward block, each with a residual path and a LayerNorm1D.
struct TransformerEncoderLayer {
  TransformerEncoderLayer(Size width, Size heads, const TransformerOptions& options = {},
                          Location location = Location::here());

  Tensor operator()(const Tensor& x, const AttentionMasks& masks = {}) const;
  /// On the tokens that follow those in `cache`, as in `MultiheadAttention`.
  Tensor operator()(const Tensor& x, KVCache& cache, const AttentionMasks& masks = {}) const;

  MultiheadAttention self_attn;
  Linear linear1, linear2;
  LayerNorm1D norm1, norm2;
  Dropout dropout;
  std::function<Tensor(const Tensor&)> activation;
  bool norm_first;
  SPOOL_FIELDS(self_attn, linear1, linear2, norm1, norm2, dropout)
};

/// The same with attention to `memory`, an encoder's output, between the two blocks.
struct TransformerDecoderLayer {
  TransformerDecoderLayer(Size width, Size heads, const TransformerOptions& options = {},
                          Location location = Location::here());

  /// `masks` are for the self-attention, which is causal only if they say so.
  Tensor operator()(const Tensor& x, const Tensor& memory, const AttentionMasks& masks = {},
                    const AttentionMasks& memory_masks = {}) const;
  /// `cache` is for the self-attention. `memory` is projected anew at each call.
  Tensor operator()(const Tensor& x, const Tensor& memory, KVCache& cache,
                    const AttentionMasks& masks = {},
                    const AttentionMasks& memory_masks = {}) const;

  MultiheadAttention self_attn, multihead_attn;
  Linear linear1, linear2;
  LayerNorm1D norm1, norm2, norm3;
  Dropout dropout;
  std::function<Tensor(const Tensor&)> activation;
  bool norm_first;
  SPOOL_FIELDS(self_attn, multihead_attn, linear1, linear2, norm1, norm2, norm3, dropout)
};

}  // namespace spool::nn

#pragma once

#include <spool/autograd/ops/activations.hpp>
#include <spool/nn/kv_cache.hpp>
#include <spool/nn/linear.hpp>

/// Sequences are `[time, batch, width]`, `[batch, time, width]` with `batch_first`, or `[time,
/// width]`.
namespace spool::nn {

/// What each query may attend to. The three combine.
struct AttentionMasks {
  /// `[batch, keys]`. Boolean, where true means "ignore"; or added to the scores.
  Tensor key_padding_mask = {};
  /// Broadcasts to `[batch, heads, queries, keys]`. Boolean, where true means "attend"; or added.
  Tensor mask = {};
  /// A query sees only the keys up to its own place.
  bool is_causal = false;
};

/// For `MultiheadAttention`.
struct MultiheadAttentionOptions {
  /// Of the attention weights, while training.
  double dropout = 0;
  /// Whether there is a bias.
  bool bias = true;
  /// The batch axis comes before that of time.
  bool batch_first = false;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// Of the input projection.
  Initializer weight_init = init::xavier_uniform;
};

/// Projects its inputs, attends in `heads` equal parts of the width, and projects the result.
struct MultiheadAttention {
  MultiheadAttention(Size width, Size head_count, const MultiheadAttentionOptions& options = {},
                     Location location = Location::here());

  /// The result has the shape of `query`.
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionMasks& masks = {}) const;
  /// Self-attention.
  Tensor operator()(const Tensor& x, const AttentionMasks& masks = {}) const;

  /// These add the new keys and values to `cache`, and attend to all that it then holds. Masks
  /// cover all of those, and `is_causal` takes the queries for the last of them.
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value, KVCache& cache,
                    const AttentionMasks& masks = {}) const;
  Tensor operator()(const Tensor& x, KVCache& cache, const AttentionMasks& masks = {}) const;

  /// For the queries, the keys and the values, in turn.
  /// The weight is `[3 * width, width]`, and the bias `[3 * width]`.
  Parameter in_proj_weight, in_proj_bias;
  /// Mixes the heads.
  Linear out_proj;
  /// Of the attention weights.
  Dropout dropout;
  /// The number of heads.
  Size heads;
  /// The batch axis comes before that of time.
  bool batch_first;
  SPOOL_FIELDS(in_proj_weight, in_proj_bias, out_proj, dropout)
};

/// For `TransformerEncoderLayer` and `TransformerDecoderLayer`.
struct TransformerOptions {
  /// The width inside the feed-forward block.
  Size dim_feedforward = 2048;
  /// Of the attention weights, inside the feed-forward block, and of each block's result.
  double dropout = 0.1;
  /// Inside the feed-forward block.
  std::function<Tensor(const Tensor&)> activation = relu;
  /// The `epsilon` of each LayerNorm1D.
  double layer_norm_eps = 1e-5;
  /// The batch axis comes before that of time.
  bool batch_first = false;
  /// Normalises the input of each block, not the sum after it.
  bool norm_first = false;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// Of the feed-forward block.
  Initializer weight_init = init::fan_in_uniform;
};

/// Self-attention and a feed-forward block, each with a residual path and a LayerNorm1D.
struct TransformerEncoderLayer {
  TransformerEncoderLayer(Size width, Size heads, const TransformerOptions& options = {},
                          Location location = Location::here());

  /// The result has the shape of `x`.
  Tensor operator()(const Tensor& x, const AttentionMasks& masks = {}) const;
  /// On the tokens that follow those in `cache`, as in `MultiheadAttention`.
  Tensor operator()(const Tensor& x, KVCache& cache, const AttentionMasks& masks = {}) const;

  /// The attention, in the order in which it runs.
  MultiheadAttention self_attn;
  /// The feed-forward block.
  Linear linear1, linear2;
  /// One for each block.
  LayerNorm1D norm1, norm2;
  /// Inside the feed-forward block, and of each block's result.
  Dropout dropout;
  /// Inside the feed-forward block.
  std::function<Tensor(const Tensor&)> activation;
  /// As in the options.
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

  /// The attention, in the order in which it runs.
  MultiheadAttention self_attn, multihead_attn;
  /// The feed-forward block.
  Linear linear1, linear2;
  /// One for each block.
  LayerNorm1D norm1, norm2, norm3;
  /// Inside the feed-forward block, and of each block's result.
  Dropout dropout;
  /// Inside the feed-forward block.
  std::function<Tensor(const Tensor&)> activation;
  /// As in the options.
  bool norm_first;
  SPOOL_FIELDS(self_attn, multihead_attn, linear1, linear2, norm1, norm2, norm3, dropout)
};

}  // namespace spool::nn

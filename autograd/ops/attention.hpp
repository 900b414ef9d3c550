#pragma once

#include <optional>

#include <spool/tensor/tensor.hpp>

/// Attention, and rotary positions.
namespace spool {

/// Which key a causal mask puts level with which query.
enum class CausalAlignment : std::uint8_t {
  /// The first with the first, as in PyTorch.
  first_key,
  /// The last with the last, for new tokens that follow those in a cache.
  last_key
};

/// For `scaled_dot_product_attention`.
struct AttentionOptions {
  /// Broadcasts to `[..., queries, keys]`. Boolean, where true means "attend"; or added to the
  /// scores.
  Tensor mask = {};
  /// A query sees only the keys up to its own place. It combines with `mask`.
  bool is_causal = false;
  /// Applied to the attention weights.
  double dropout = 0;
  /// Multiplies the scores. By default `1 / sqrt(width)`.
  std::optional<double> scale = {};
  /// Matters if `is_causal`, with more keys than queries.
  CausalAlignment causal_alignment = CausalAlignment::first_key;
};

/// `[..., queries, width]`, `[..., keys, width]` and `[..., keys, out]` give `[..., queries, out]`.
/// With fewer heads of keys and values on axis -3, consecutive heads of queries share one. A query
/// that may attend to nothing gives zeros, and a hidden key or value may be NaN or infinite. Memory
/// is linear in the lengths, except under `create_graph`.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

/// Which two features a rotary embedding turns together.
enum class RotaryPairing : std::uint8_t {
  /// `i` and `i + width / 2`, as in GPT-NeoX and in Hugging Face's Llama.
  halves,
  /// `2 * i` and `2 * i + 1`, as in RoFormer and GPT-J.
  neighbours
};

/// For `rotary_embedding`.
struct RotaryOptions {
  /// The position of the first token.
  Size offset = 0;
  /// Pair `i` turns by `base^(-2 * i / width)` at each position.
  double base = 10'000;
  /// Which features make a pair.
  RotaryPairing pairing = RotaryPairing::halves;
};

/// Turns pairs of the features of `[..., time, width]` by angles that grow with the position.
Tensor rotary_embedding(const Tensor& x, const RotaryOptions& options = {});

}  // namespace spool

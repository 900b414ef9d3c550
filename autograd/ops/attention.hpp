#pragma once

#include <optional>

#include <spool/tensor/tensor.hpp>

namespace spool {

struct AttentionOptions {
  /// Broadcasts to `[..., queries, keys]`. Boolean, where true means "attend"; or added to the
  /// scores.
  Tensor mask = {};
  /// Query `i` sees only keys up to `i`. It combines with `mask`.
  bool is_causal = false;
  /// Applied to the attention weights.
  double dropout = 0;
  /// By default `1 / sqrt(width)`.
  std::optional<double> scale = {};
};

/// `[..., queries, width]`, `[..., keys, width]` and `[..., keys, out]` give `[..., queries, out]`.
/// A query that may attend to nothing gives zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace spool

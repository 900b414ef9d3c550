#pragma once

#include <spool/spool.hpp>

namespace pretrained {

using namespace spool;

/// One for each block of a model. Empty ones start a new text.
using Caches = std::vector<nn::KVCache>;

/// From `[..., time, heads * width]` to `[..., heads, time, width]`.
inline Tensor split_heads(const Tensor& x, Size heads) {
  Shape shape = x.shape();
  shape[-1] = heads;
  shape.push_back(-1);
  return transpose(reshape(x, shape), -3, -2);
}

/// Each new token attends to itself and to all before it. The heads are then joined again.
inline Tensor attend_to_past(const Tensor& queries, const Tensor& keys, const Tensor& values,
                             nn::KVCache& cache) {
  cache.append(keys, values);
  const Tensor mixed = scaled_dot_product_attention(
      queries, cache.keys(), cache.values(),
      {.is_causal = true, .causal_alignment = CausalAlignment::last_key});
  return flatten(transpose(mixed, -3, -2), -2);
}

}  // namespace pretrained

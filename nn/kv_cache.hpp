#pragma once

#include <spool/autograd/ops/detail/growing_tensor.hpp>

/// For decoding one token at a time.
namespace spool::nn {

/// The keys and values of the tokens so far, for decoding: one cache for each attention layer. A
/// copy goes its own way, as a branch of a search needs. Gradients flow through it as through
/// `cat`.
class KVCache {
 public:
  /// Adds `[..., new tokens, width]` of each, at a cost that on average follows their size alone.
  void append(const Tensor& new_keys, const Tensor& new_values);
  /// Forgets all but the first `count` tokens.
  void truncate(Size count);

  /// The number of tokens.
  Size length() const { return keys().defined() ? keys().size(-2) : 0; }
  /// `[..., length, width]`, or undefined before the first `append` and after `truncate(0)`. Later
  /// calls do not change them.
  Tensor keys() const { return keys_.value(); }
  /// The values, likewise.
  Tensor values() const { return values_.value(); }

 private:
  detail::GrowingTensor keys_, values_;
};

}  // namespace spool::nn

#pragma once

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/random.hpp>

/// `dropout(softmax(query * keyᵀ + mask)) * value` a block at a time, which never holds all the
/// scores. The backward pass works each block's weights out again.
namespace spool::kernels {

/// The tensors have one float dtype, but for a boolean mask, and broadcast to `batch`.
struct Attention {
  Tensor query, key, value;
  /// Undefined, or of rank 2 or more.
  Tensor mask;
  Shape batch;
  /// Query `i` sees the keys up to `i + horizon`.
  Size horizon;
  double dropout;
  /// As it stands before it draws a dropout mask for all of `[batch..., queries, keys]`.
  Generator generator;
};

struct Attended {
  Tensor output;
  /// `[batch..., queries, 2]`: each row's largest score, and one over its sum of exponentials. As
  /// one logarithm, the second would be lost beside a score of -1e9.
  Tensor statistics;
};

Attended attend(const Attention& attention);

/// Each keeps all of the batch's axes.
struct AttentionGradients {
  Tensor query, key, value, mask;
};

AttentionGradients attend_backward(const Attention& attention, const Attended& attended,
                                   const Tensor& dy, bool wants_mask);

}  // namespace spool::kernels

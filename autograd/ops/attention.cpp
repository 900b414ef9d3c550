#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/kernels/views.hpp>

namespace spool {
namespace {

Tensor masked(const Tensor& scores, const Tensor& mask) {
  if (mask.dtype() == DType::i64 || !kernels::broadcasts_to(mask.shape(), scores.shape())) {
    detail::fail(
        "scaled_dot_product_attention: the mask is {}{}, but must be boolean or float and "
        "broadcast to {}",
        mask.dtype(), mask.shape(), scores.shape());
  }
  return scores + (mask.dtype() == DType::boolean
                       ? where(mask, zeros({}, scores.dtype()), -HUGE_VAL)
                       : mask);
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  if (query.rank() < 2 || key.rank() < 2 || value.rank() < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    detail::fail(
        "scaled_dot_product_attention: {}, {} and {} are not [..., queries, width], [..., keys, "
        "width] and [..., keys, out]",
        query.shape(), key.shape(), value.shape());
  }
  const double scale = options.scale.value_or(1 / std::sqrt(query.size(-1)));
  Tensor scores = matmul(query * scale, transpose(key));
  if (options.mask.defined()) scores = masked(scores, options.mask);
  if (options.is_causal)
    scores = masked(scores, tril(ones({query.size(-2), key.size(-2)}, DType::boolean)));
  return matmul(dropout(softmax(scores), options.dropout), value);
}

}  // namespace spool

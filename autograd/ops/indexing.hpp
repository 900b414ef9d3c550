#pragma once

#include <optional>

#include <spool/tensor/tensor.hpp>

/// Reading and writing at i64 indices, each of which must be in [0, size).
namespace spool {

/// The slices along `axis` that a vector of indices names.
Tensor index_select(const Tensor& x, Size axis, const Tensor& indices);
/// A copy of `x` with `alpha` times the slices of `source` added at those indices.
Tensor index_add(const Tensor& x, Size axis, const Tensor& indices, const Tensor& source,
                 double alpha = 1);

/// `result[i][j] = x[indices[i][j]][j]` if `axis` is 0, and likewise for any rank and axis.
Tensor gather(const Tensor& x, Size axis, const Tensor& indices);
/// A copy of `x` with the elements of `source` added where `gather` would read them.
Tensor scatter_add(const Tensor& x, Size axis, const Tensor& indices, const Tensor& source);

/// For `embedding`.
struct EmbeddingLookupOptions {
  /// This row gets no gradient. A negative one counts from the end.
  std::optional<Size> padding_idx = {};
};

/// `[..., width]`: the rows of the `[vocabulary, width]` `weight` that `ids` name.
Tensor embedding(const Tensor& ids, const Tensor& weight,
                 const EmbeddingLookupOptions& options = {});

/// `[..., classes]` of i64, with a 1 at each label.
Tensor one_hot(const Tensor& labels, Size classes);

/// Repeats each slice along `axis`, or each element of the flattened tensor.
Tensor repeat_interleave(const Tensor& x, Size repeats, std::optional<Size> axis = {});
Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, std::optional<Size> axis = {});

/// Reverses the axes.
Tensor flip(const Tensor& x, const Axes& axes);

/// Zeroes what is above a diagonal of the last two axes.
Tensor tril(const Tensor& x, Size diagonal = 0);
/// Zeroes what is below it.
Tensor triu(const Tensor& x, Size diagonal = 0);

}  // namespace spool

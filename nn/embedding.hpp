#pragma once

#include <spool/nn/visitor.hpp>

/// A table of vectors, one for each id.
namespace spool::nn {

/// For `Embedding`.
struct EmbeddingOptions {
  /// This row gets no gradient and, unless the weights are given, starts as zeros.
  std::optional<Size> padding_idx = {};
  /// Of the parameters.
  DType dtype = default_dtype();
  /// By default, uniform in ±1/sqrt(vocabulary).
  Initializer weight_init = {};
};

/// Maps i64 ids of any shape to `[..., width]`.
struct Embedding {
  Embedding(Size vocabulary, Size width, const EmbeddingOptions& options = {},
            Location location = Location::here());
  /// Starts from, and keeps the dtype of, a `[vocabulary, width]` table.
  explicit Embedding(const Tensor& table, const EmbeddingOptions& options = {},
                     Location location = Location::here());

  /// Applies the layer.
  Tensor operator()(const Tensor& ids) const;

  /// `[vocabulary, width]`.
  Parameter weight;
  /// The row that gets no gradient.
  std::optional<Size> padding_idx;
  SPOOL_FIELDS(weight)
};

}  // namespace spool::nn

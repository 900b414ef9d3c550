#pragma once

#include <spool/tensor/kernels/elements.hpp>

/// Kernels that work along the last axis of float tensors.
namespace spool::kernels {

/// A row of nothing but -inf gives zeros, or -inf for the logarithm.
Tensor softmax_rows(const Tensor& x);
Tensor log_softmax_rows(const Tensor& x);

/// `y * (dy - sum(dy * y))`.
Tensor softmax_rows_backward(const Tensor& dy, const Tensor& y);

/// `-log_probabilities` at each row's label, or 0 if the label is `ignored`. Checks the labels.
Tensor label_losses(const Tensor& log_probabilities, const Tensor& labels, Size ignored);

/// `dy * (probabilities - one_hot(labels))`, or 0 in a row whose label is `ignored`.
Tensor cross_entropy_backward(const Tensor& dy, const Tensor& log_probabilities,
                              const Tensor& labels, Size ignored);

struct Normalized {
  Tensor value;
  /// `[..., 1]`: one over each row's standard deviation.
  Tensor scale;
};

Normalized normalize_rows(const Tensor& x, double epsilon);

/// `scale * (dy - mean(dy) - y * mean(dy * y))`.
Tensor normalize_rows_backward(const Tensor& dy, const Tensor& y, const Tensor& scale);

}  // namespace spool::kernels

#pragma once

#include <spool/tensor/kernels/elements.hpp>

/// Kernels that work along the last axis of float tensors.
namespace spool::kernels {

Tensor softmax_rows(const Tensor& x);
Tensor log_softmax_rows(const Tensor& x);
Tensor softmax_rows_backward(const Tensor& dy, const Tensor& y);
Tensor label_losses(const Tensor& log_probabilities, const Tensor& labels, Size ignored);
Tensor cross_entropy_backward(const Tensor& dy, const Tensor& log_probabilities,
                              const Tensor& labels, Size ignored);
detail::Normalized normalize_rows(const Tensor& x, double epsilon);
Tensor normalize_rows_backward(const Tensor& dy, const Tensor& y, const Tensor& scale);

}  // namespace spool::kernels

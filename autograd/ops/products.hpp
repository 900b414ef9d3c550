#pragma once

#include <string_view>

#include <spool/tensor/tensor.hpp>

/// Products of matrices and vectors.
namespace spool {

/// `[..., m, k]` times `[..., k, n]`, with the leading axes broadcast. Either may be a vector.
/// Both are floats, or both are i64.
Tensor matmul(const Tensor& a, const Tensor& b);

/// `x * weightᵀ + bias`, from `[..., in]` to `[..., out]`, for an `[out, in]` weight.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// `[m, n]` from the vectors `[m]` and `[n]`.
Tensor outer(const Tensor& a, const Tensor& b);

/// Einstein summation, as NumPy's: `einsum("bij,bjk->bik", {a, b})`. Operands are multiplied from
/// left to right, by `matmul`.
Tensor einsum(std::string_view equation, TensorList operands);

/// The Kronecker product: a copy of `b` for each element of `a`, times that element.
Tensor kron(const Tensor& a, const Tensor& b);

/// The sum of the diagonal of the last two axes.
Tensor trace(const Tensor& a);

/// The cross product of vectors along an axis of size 3.
Tensor cross(const Tensor& a, const Tensor& b, Size axis = -1);

}  // namespace spool

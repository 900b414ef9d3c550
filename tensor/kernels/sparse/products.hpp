#pragma once

#include <spool/tensor/kernels/elements.hpp>

/// Products with a sparse matrix, whose entries are in order of row. All operands are packed.
namespace spool::kernels {

/// `[height, k]`: the matrix times `[width, k]`.
Tensor sparse_product(Size height, const Tensor& rows, const Tensor& columns, const Tensor& values,
                      const Tensor& x);

/// `[entries]`: for each, its row of `[height, k]` times its row of `[width, k]`.
Tensor sampled_product(const Tensor& rows, const Tensor& columns, const Tensor& left,
                       const Tensor& right);

}  // namespace spool::kernels

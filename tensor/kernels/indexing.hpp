#pragma once

#include <string_view>

#include <spool/tensor/kernels/elements.hpp>

/// Reading and writing at i64 indices. Only `check_indices` checks them.
namespace spool::kernels {

/// Throws unless every index is in [0, size).
void check_indices(std::string_view op, const Tensor& indices, Size size);

/// The slices of `x` that `indices` name along `axis`, which is replaced by their shape.
Tensor take(const Tensor& x, Size axis, const Tensor& indices);

/// The reverse of `take`: adds the slices of `source` into the contiguous `target`.
void add_at(const Tensor& target, Size axis, const Tensor& indices, const Tensor& source);

/// Writes the rows of `source` over those of the contiguous `target` that `indices` name.
void put_rows(const Tensor& target, const Tensor& indices, const Tensor& source);

/// `result[i][j] = x[indices[i][j]][j]` if `axis` is 0, and likewise for any rank and axis.
Tensor gather_elements(const Tensor& x, Size axis, const Tensor& indices);

/// The reverse of `gather_elements`, for a `source` of the shape of `indices`.
void scatter_add_elements(const Tensor& target, Size axis, const Tensor& indices,
                          const Tensor& source);

/// Each position repeated as often as `counts`, of any shape and not negative, says.
Tensor repeated_positions(const Tensor& counts);

/// Some rows of a matrix whose other rows are zero.
struct Rows {
  /// `[count]`
  Tensor indices;
  /// `[count, width]`
  Tensor values;
};

/// The same matrix with its indices ascending and none repeated.
Rows merged(const Rows& rows);

}  // namespace spool::kernels

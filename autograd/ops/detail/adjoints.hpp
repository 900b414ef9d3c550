#pragma once

#include <spool/autograd/op_name.hpp>
#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/detail/vocabulary.hpp>

/// Ops that exist as the derivatives of views and of indexing.
namespace spool::detail {

/// A slice, and zeros of `shape` with each of `parts` added in its slice. A part may lack the axis
/// of a single position.
Tensor narrowed(const Tensor& x, const Range& range);
Tensor spread_slices(TensorList parts, std::span<const Range> ranges, const Shape& shape);

/// Records `whole` as an op of its parts. `range_of(k)` says where part `k` lies, and is called in
/// their order.
Tensor record_parts(const OpName& op, Tensor whole, TensorList parts,
                    FunctionRef<Range(std::size_t)> range_of);

/// The slices at checked `indices` of any rank, and zeros of `shape` with such slices added.
Tensor taken(const Tensor& x, Size axis, const Tensor& indices);
Tensor spread_taken(const Tensor& values, Size axis, const Tensor& indices, const Shape& shape);

}  // namespace spool::detail

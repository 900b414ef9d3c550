#pragma once

#include <spool/autograd/tape/closure.hpp>
#include <spool/tensor/detail/vocabulary.hpp>

/// Besides a tensor, a built-in backward function may return one of these. Under `vmap`, each
/// sums over the examples as it goes, so that a shared weight never has a gradient for each.
namespace spool::detail {

/// `leftᵀ * right`, summed over the leading axes. Those of one weight are multiplied together.
struct ProductGradient {
  const Tensor& left;
  const Tensor& right;
};

/// `matmul(left, right)`.
struct MatrixGradient {
  Tensor left, right;
};

/// Zero outside a range. `values` lacks the range's axis if that was dropped.
struct SliceGradient {
  const Tensor& values;
  const Range& range;
};

/// Zero outside some positions of an axis, in place of which `values` has the shape of `indices`.
struct TakenGradient {
  Tensor values;
  Size axis;
  Tensor indices;
};

void accumulate(Accumulator& total, const ProductGradient& gradient);
void accumulate(Accumulator& total, const MatrixGradient& gradient);
void accumulate(Accumulator& total, const SliceGradient& gradient);
void accumulate(Accumulator& total, const TakenGradient& gradient);

}  // namespace spool::detail

#pragma once

#include <spool/tensor/layout/memory_order.hpp>

/// A Tensor is immutable, but elements that nobody else can see may be written over.
namespace spool::detail::layout {

/// Whether the elements follow each other in row-major order, on any device.
inline bool is_dense(const Array& array) {
  return array.contiguous || !array.base ||
         (!array.is_on_cpu() && array.view_strides() == row_major_strides(array.shape));
}

/// Whether `x` is dense, and nobody else can see its elements.
inline bool is_exclusive(const Tensor& x) {
  const Array& array = array_of(x);
  return array.has_one_owner() && is_dense(array) && !array.is_borrowed() &&
         (array.base ? array.base->has_one_owner() : !array.is_pending());
}

/// Whether a pointwise op may write over `x` as it lies. A weight is written only by its optimizer.
inline bool is_spare(const Tensor& x) {
  const Array& array = array_of(x);
  if (!array.has_one_owner()) return false;
  if (!array.base) return !array.is_held() && !array.is_pending();
  return array.base->has_one_owner() && !array.base->is_held() &&
         (array.contiguous || (array.numel == array.base->numel && !has_repeats(array)));
}

}  // namespace spool::detail::layout

#pragma once

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/kernels/layout.hpp>
#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/kernels/views.hpp>

namespace spool::kernels {

/// Whether `x` is contiguous and nobody else can see its elements.
inline bool is_exclusive(const Tensor& x) {
  const detail::Array& array = array_of(x);
  return array.has_one_owner() && array.contiguous && (!array.base || array.base->has_one_owner());
}

/// Whether a pointwise op may write over `x` as it is.
inline bool is_spare(const Tensor& x) {
  const detail::Array& array = array_of(x);
  if (!array.has_one_owner()) return false;
  if (!array.base) return !array.is_weight();
  return array.base->has_one_owner() && !array.base->is_weight() &&
         (array.contiguous || (array.numel == array.base->numel && !has_repeats(array)));
}

/// Grants write access: replaces `x`'s value by a copy unless it is exclusive, and forgets
/// whatever was cached about its elements.
void make_writable(Tensor& x);

/// A contiguous copy that shares nothing with `x`.
Tensor copied(const Tensor& x);

/// Sets every element of a contiguous tensor.
void fill(const Tensor& target, double value);

Tensor filled(const Shape& shape, detail::Scalar value, DType dtype);
Tensor counted(Size count);
Tensor cast(const Tensor& x, DType dtype);
Tensor joined(std::span<const Tensor> parts, Size axis, const Shape& shape);
void add_into_slice(Tensor& target, const Range& range, const Tensor& source);

/// Writes `source`, broadcast and converted, over `target`.
void copy_into(const Tensor& target, const Tensor& source);

/// Adds `source`, broadcast, to `target`. They have one float dtype.
void add_into(const Tensor& target, const Tensor& source);

/// The tensor whose `i`th element in row-major order is `element(i)`.
template <class T>
Tensor generate(const Shape& shape, const auto& element) {
  Tensor result = uninitialized(shape, detail::dtype_of<T>);
  parallel_for(result.numel(), 2, [&, out = writable<T>(result)](Size begin, Size end) {
    for (Size i = begin; i < end; ++i) out[i] = element(i);
  });
  return result;
}

}  // namespace spool::kernels

#pragma once

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/layout/memory_order.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::kernels {

/// A view if the strides allow one, and otherwise a copy.
Tensor reshaped(const Tensor& x, const Shape& shape);
/// `[product of the leading axes, last axis]`.
Tensor as_rows(const Tensor& x);
/// `x`'s value with its channels last in memory; it is copied only if it must be.
Tensor channels_last(const Tensor& x);

/// A contiguous copy that shares nothing with `x`.
Tensor copied(const Tensor& x);

/// Sets every element of a contiguous tensor.
void fill(const Tensor& target, double value);

Tensor filled(const Shape& shape, detail::Scalar value, DType dtype);
Tensor counted(Size count);
Tensor cast(const Tensor& x, DType dtype);
Tensor joined(std::span<const Tensor> parts, Size axis, const Shape& shape);
void write_region(Tensor& target, const detail::Region& region, const Tensor& source);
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

#pragma once

#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/primitives/primitives.hpp>

/// What ops often need, in terms of the primitives.
namespace spool::detail::primitives {

/// A tensor that keeps no larger one alive, and shares no elements that could be written.
Tensor copied(const Tensor& x);

/// `x` to keep: a copy if it is borrowed.
inline Tensor lasting(const Tensor& x) {
  return x.defined() && array_of(x).is_borrowed() ? copied(x) : x;
}

/// Makes `x` a destination: it is replaced by a copy unless nobody else can see it. Under `vmap`,
/// that is left to the primitive that writes.
inline void make_writable(Tensor& x) {
  if (fusion::is_pending(x)) x = fusion::computed(x);
  if (!layout::is_exclusive(x) && batch_in(x) == nullptr) x = cast(x, x.dtype());
  if (array_of(x).owner().is_weight()) array_of(x).owner().drop_packings();
}

/// Writes `source`, broadcast, over the elements that `view` shows of `target`, or of a copy of it.
void write_through(Tensor& target, FunctionRef<Tensor(const Tensor&)> view, const Tensor& source);

/// `[product of the leading axes, last axis]`.
Tensor as_rows(const Tensor& x);

/// Undoes a broadcast.
Tensor summed_to(const Tensor& x, const Shape& shape);

/// Throws unless the indices are i64, and in [0, size).
void check_indices(std::string_view op, const Tensor& indices, Size size);

/// Throws `complaint` unless every boolean is true: at once, or at a GPU's next wait.
void require_all(const Tensor& holds, const std::string& complaint);

/// For filters on the CPU, whose fastest method would mix their taps.
using kernels::has_masked_taps;

/// For each element of a vector of indices below `end`, the position of the last one that is equal
/// to it.
Tensor last_occurrences(const Tensor& values, Size end);

// These read values, and so wait for the device. Under `vmap` they ask about all the examples.

/// Whether every element has a magnitude from `least` to below `1 / least`.
bool is_finite(const Tensor& x, double least = 0);
/// The same, but false wherever the answer would have to be waited for.
inline bool is_known_finite(const Tensor& x, double least = 0) {
  return x.device() == Device::cpu() && is_finite(x, least);
}

/// The row-major position of the first NaN or, if there is none, -1.
Size find_nan(const Tensor& x);

/// Whether any boolean is true.
bool holds_anywhere(const Tensor& mask);

/// Of floats that are not batched, without overflow in f32, and with one wait for neighbours on the
/// same device.
double sum_of_squares(TensorList all);

/// Throws if a matrix is far from symmetric; rounding errors and finite differences pass.
void check_symmetric(std::string_view op, const Tensor& a);

}  // namespace spool::detail::primitives

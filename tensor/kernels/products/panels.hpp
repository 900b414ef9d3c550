#pragma once

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/kernels/matrix.hpp>
#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/kernels/simd/lanes.hpp>

/// The right-hand matrix of a product, cut into panels of columns whose rows lie one after another.
namespace spool::kernels {

/// A row of a panel takes an eighth of the registers.
inline constexpr Size panel_vectors = vector_count / 8;

template <class T>
inline constexpr Size panel_width = panel_vectors * Lanes<T>::width;

/// `columns`, rounded up to whole vectors.
template <class T>
constexpr Size padded(Size columns) {
  return divide_up(columns, Lanes<T>::width) * Lanes<T>::width;
}

/// Writes the `b.rows * padded(b.columns)` elements of `b`'s panels. The last panel may be narrower
/// than the others, and is padded with zeros.
template <class T>
void pack_panels(const Matrix<const T>& b, T* panels);

}  // namespace spool::kernels

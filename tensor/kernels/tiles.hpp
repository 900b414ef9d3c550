#pragma once

#include <spool/tensor/kernels/lanes.hpp>
#include <spool/tensor/kernels/matrix.hpp>

/// Matrix products from register tiles, for the small and skinny shapes at which BLAS is slow.
namespace spool::kernels {

/// The right-hand matrix is read in panels of this many columns.
template <class T>
inline constexpr Size panel_width = 2 * Lanes<T>::width;

/// Writes `b` as contiguous `[b.rows, panel_width]` panels, the last one padded with zeros.
template <class T>
void pack_panels(const Matrix<const T>& b, T* panels);

/// `panels` is the packed form of `product.b`, or null.
template <class T>
void multiply_with_tiles(const Product<T>& product, const T* panels);

}  // namespace spool::kernels

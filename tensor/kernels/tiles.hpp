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

/// For a result of one row, which reads each element of `b` once, where it lies.
template <class T>
bool suits_row_kernel(const Product<T>& product);
template <class T>
void multiply_row(const Product<T>& product);

}  // namespace spool::kernels

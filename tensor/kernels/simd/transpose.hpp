#pragma once

#include <spool/tensor/kernels/matrix.hpp>

namespace spool::kernels {

/// Writes each column of `from`, whose rows are contiguous, as a row that starts `stride` elements
/// after the one before.
template <class T>
void transpose(const Matrix<const T>& from, T* to, Size stride);

}  // namespace spool::kernels

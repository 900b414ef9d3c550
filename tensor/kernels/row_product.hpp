#pragma once

#include <spool/tensor/kernels/matrix.hpp>

namespace spool::kernels {

/// For a result of one row or one column, which reads each element of the matrix once, where it
/// lies.
template <class T>
bool suits_row_kernel(const Product<T>& product);
template <class T>
void multiply_row(const Product<T>& product);

}  // namespace spool::kernels

#pragma once

#include <spool/tensor/kernels/matrix.hpp>

namespace spool::kernels {

/// For a result of one row or one column, which reads each element of the matrix once, where it
/// lies.
template <class T>
bool suits_row_kernel(const Product<T>& product);
template <class T>
void multiply_row(const Product<T>& product);

/// For so few rows that packing a large or narrow `b` would take longer than the product. They take
/// turns on each block of it.
template <class T, class Stored>
bool suits_few_rows(const Product<T, Stored>& product);
template <class T, class Stored>
void multiply_few_rows(const Product<T, Stored>& product);

}  // namespace spool::kernels

#pragma once

#include <string>
#include <string_view>

#include <spool/tensor/kernels/matrix.hpp>

namespace spool::kernels {

std::string blas_description();

/// The width of the vectors on which OpenBLAS's kernels of this name multiply and add.
Size blas_vector_bytes(std::string_view core);

/// The same for the kernels that it has chosen. On a processor that it does not know, they may be
/// those of a far older one.
Size blas_vector_bytes();

/// Whether BLAS can read the operands as they lie.
template <class T>
bool suits_blas(const Product<T>& product);

template <class T>
void multiply_with_blas(const Product<T>& product);

}  // namespace spool::kernels

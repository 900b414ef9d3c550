#pragma once

#include <spool/tensor/kernels/matrix.hpp>

/// Moves strided elements to and from a stage, a buffer in which their rows follow one another.
namespace spool::kernels {

template <class T>
void copy_to_stage(const Matrix<const T>& from, T* stage);

template <class T>
void copy_from_stage(const T* stage, const Matrix<T>& to);

}  // namespace spool::kernels

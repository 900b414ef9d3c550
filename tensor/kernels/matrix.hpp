#pragma once

#include <spool/tensor/shape.hpp>

namespace spool::kernels {

/// Strided elements that somebody else owns.
template <class T>
struct Matrix {
  T* data = nullptr;
  Size rows = 0;
  Size columns = 0;
  Size row_stride = 0;
  Size column_stride = 1;

  T* at(Size row, Size column) const { return data + row * row_stride + column * column_stride; }

  operator Matrix<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, rows, columns, row_stride, column_stride};
  }

  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  Matrix row_range(Size first, Size count) const {
    return {at(first, 0), count, columns, row_stride, column_stride};
  }
  Matrix column_range(Size first, Size count) const {
    return {at(0, first), rows, count, row_stride, column_stride};
  }
};

/// `result = start + a * b`, where the rows of `result` are contiguous. `start` is null, or
/// has a column stride of 1 or 0. It may be `result` itself.
template <class T, class Stored = T>
struct Product {
  Matrix<const T> a;
  Matrix<const Stored> b;
  Matrix<T> result;
  Matrix<const T> start = {.column_stride = 0};

  Product row_range(Size first, Size count) const {
    return {a.row_range(first, count), b, result.row_range(first, count),
            start.row_range(first, count)};
  }
  Product column_range(Size first, Size count) const {
    return {a, b.column_range(first, count), result.column_range(first, count),
            start.column_range(first, count)};
  }
  Product accumulating() const {
    return {a, b, result, {result.data, result.rows, result.columns, result.row_stride}};
  }
};

}  // namespace spool::kernels

#pragma once

#include <spool/tensor/kernels/matrix.hpp>
#include <spool/tensor/kernels/pointwise/map.hpp>

namespace spool::kernels {

/// `result = start + sums`, for a `Product`'s `start`. The rows of both others are contiguous.
template <class T>
[[gnu::flatten]] void write_with_start(const Matrix<const T> sums, const Matrix<const T> start,
                                       const Matrix<T> result) {
  for (Size row = 0; row < result.rows; ++row) {
    const std::array out{result.at(row, 0)};
    if (start.column_stride == 1) {
      map_row(std::plus{}, result.columns, out, sums.at(row, 0), start.at(row, 0));
    } else {
      const auto bias = Lanes<T>::all(start.data == nullptr ? 0 : *start.at(row, 0));
      map_row([bias](auto sum) { return sum + bias; }, result.columns, out, sums.at(row, 0));
    }
  }
}

}  // namespace spool::kernels

#include <algorithm>
#include <cstring>

#include <spool/tensor/kernels/transpose.hpp>

namespace spool::kernels {
namespace {

// xsimd 8 has no portable shuffles, so these are the compiler's own vectors. Shuffles are quickest
// within 16 bytes, so a block is two squares of that width, side by side in each vector.

template <class T>
constexpr Size side = 16 / sizeof(T);

template <class T>
auto load_two(const T* first, const T* second) {
  using Half [[gnu::vector_size(16)]] = T;
  Half low, high;
  std::memcpy(&low, first, sizeof low);
  std::memcpy(&high, second, sizeof high);
  if constexpr (side<T> == 2) {
    return __builtin_shufflevector(low, high, 0, 1, 2, 3);
  } else {
    return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
  }
}

template <class T>
void transpose_block(const T* from, Size from_stride, T* to, Size to_stride) {
  const auto row = [=](Size i) {
    return load_two(from + i * from_stride, from + (i + side<T>)*from_stride);
  };
  const auto store = [=](Size i, auto column) {
    std::memcpy(to + i * to_stride, &column, sizeof column);
  };
  const auto a = row(0), b = row(1);
  if constexpr (side<T> == 2) {
    store(0, __builtin_shufflevector(a, b, 0, 4, 2, 6));
    store(1, __builtin_shufflevector(a, b, 1, 5, 3, 7));
  } else {
    const auto c = row(2), d = row(3);
    const auto store_two = [=](Size i, auto ab, auto cd) {
      store(i, __builtin_shufflevector(ab, cd, 0, 1, 8, 9, 4, 5, 12, 13));
      store(i + 1, __builtin_shufflevector(ab, cd, 2, 3, 10, 11, 6, 7, 14, 15));
    };
    store_two(0, __builtin_shufflevector(a, b, 0, 8, 1, 9, 4, 12, 5, 13),
              __builtin_shufflevector(c, d, 0, 8, 1, 9, 4, 12, 5, 13));
    store_two(2, __builtin_shufflevector(a, b, 2, 10, 3, 11, 6, 14, 7, 15),
              __builtin_shufflevector(c, d, 2, 10, 3, 11, 6, 14, 7, 15));
  }
}

}  // namespace

template <class T>
[[gnu::flatten]] void transpose(const Matrix<const T>& from, T* to, Size stride) {
  constexpr Size height = 2 * side<T>, width = side<T>;
  const auto [data, rows, columns, row_stride, unit] = from;
  if (rows < height || columns < width) {
    for (Size row = 0; row < rows; ++row) {
      for (Size column = 0; column < columns; ++column)
        to[column * stride + row] = data[row * row_stride + column];
    }
    return;
  }
  // The last block in each direction may overlap the one before it.
  for (Size next_row = 0; next_row < rows; next_row += height) {
    const Size row = std::min(next_row, rows - height);
    const auto block = [&, data = data, row_stride = row_stride](Size column) {
      transpose_block(data + row * row_stride + column, row_stride, to + column * stride + row,
                      stride);
    };
    for (Size column = 0; column + width < columns; column += width) block(column);
    block(columns - width);
  }
}

template void transpose(const Matrix<const float>&, float*, Size);
template void transpose(const Matrix<const double>&, double*, Size);

}  // namespace spool::kernels

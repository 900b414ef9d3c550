#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/kernels/simd/lanes.hpp>
#include <spool/tensor/kernels/simd/transpose.hpp>

namespace spool::kernels {
namespace {

// Shuffles are quickest within 16 bytes, so a block is a column of squares of that width, which lie
// side by side in each vector.

template <class T>
constexpr Size side = 16 / sizeof(T);

/// The first row of each square, of a block of `Height` rows.
template <Size Height, class T>
auto load_squares(const T* from, Size stride) {
  if constexpr (Height == side<T>) {
    return load_vector<Height>(from);
  } else {
    return concatenate(load_squares<Height / 2>(from, stride),
                       load_squares<Height / 2>(from + Height / 2 * stride, stride));
  }
}

/// Within each square, runs of `Run` elements from `a` and `b` in turn, out of one `Half` of both.
template <class T, Size Run, Size Half, class V>
V interleave(V a, V b) {
  static constexpr Size count = sizeof(V) / sizeof(T);
  return shuffle_vectors<count>(a, b, [](Size i) {
    const Size place = i % side<T>, run = place / Run;
    return run % 2 * count + i - place + Half * side<T> / 2 + run / 2 * Run + place % Run;
  });
}

template <Size Height, class T>
void transpose_block(const T* from, Size from_stride, T* to, Size to_stride) {
  const auto row = [=](Size i) {
    return load_squares<Height>(from + i * from_stride, from_stride);
  };
  const auto store = [=](Size i, auto column) { store_vector<Height>(column, to + i * to_stride); };
  const auto a = row(0), b = row(1);
  if constexpr (side<T> == 2) {
    store(0, interleave<T, 1, 0>(a, b));
    store(1, interleave<T, 1, 1>(a, b));
  } else {
    const auto c = row(2), d = row(3);
    const auto store_two = [=](Size i, auto ab, auto cd) {
      store(i, interleave<T, 2, 0>(ab, cd));
      store(i + 1, interleave<T, 2, 1>(ab, cd));
    };
    store_two(0, interleave<T, 1, 0>(a, b), interleave<T, 1, 0>(c, d));
    store_two(2, interleave<T, 1, 1>(a, b), interleave<T, 1, 1>(c, d));
  }
}

/// In the tallest blocks that fit, of at most `Height` rows.
template <Size Height, class T>
void transpose_in_blocks(const Matrix<const T> from, T* to, Size stride) {
  if constexpr (Height < side<T>) {
    for (Size row = 0; row < from.rows; ++row) {
      for (Size column = 0; column < from.columns; ++column)
        to[column * stride + row] = from.data[row * from.row_stride + column];
    }
  } else if (from.rows < Height || from.columns < side<T>) {
    transpose_in_blocks<Height / 2>(from, to, stride);
  } else {
    for_each_group(from.rows, Height, [&](Size row) {
      for_each_group(from.columns, side<T>, [&](Size column) {
        transpose_block<Height>(from.data + row * from.row_stride + column, from.row_stride,
                                to + column * stride + row, stride);
      });
    });
  }
}

}  // namespace

template <class T>
[[gnu::flatten]] void transpose(const Matrix<const T>& from, T* to, Size stride) {
  transpose_in_blocks<Lanes<T>::width>(from, to, stride);
}

template void transpose(const Matrix<const float>&, float*, Size);
template void transpose(const Matrix<const double>&, double*, Size);

}  // namespace spool::kernels

#include <algorithm>

#include <spool/tensor/kernels/products/panels.hpp>
#include <spool/tensor/kernels/simd/transpose.hpp>

namespace spool::kernels {
namespace {

/// Whole panels of contiguous rows. A few rows go at a time, so that they are read in order and the
/// panels are written in runs.
template <class T>
void pack_whole_panels(const Matrix<const T> b, T* panels) {
  using V = Lanes<T>;
  for (Size first = 0; first < b.rows; first += 8) {
    for (Size column = 0; column < b.columns; column += panel_width<T>) {
      for (Size row = first; row < std::min(first + 8, b.rows); ++row) {
        const T* from = b.data + row * b.row_stride + column;
        T* to = panels + column * b.rows + row * panel_width<T>;
        for (Size i = 0; i < panel_width<T>; i += V::width) V::load(from + i).store(to + i);
      }
    }
  }
}

template <class T>
void pack_panel(const Matrix<const T> b, T* panel) {
  using V = Lanes<T>;
  const Size width = padded<T>(b.columns);
  for (Size row = 1; b.columns < width && row <= b.rows; ++row)
    V(0).store(panel + row * width - V::width);
  if (b.column_stride == 1) {
    for (Size row = 0; row < b.rows; ++row) {
      const T* from = b.at(row, 0);
      T* to = panel + row * width;
      for (Size i = 0; i + V::width < b.columns; i += V::width) V::load(from + i).store(to + i);
      V::load_last(from, b.columns).store_last(to, b.columns);
    }
  } else if (b.row_stride == 1) {
    transpose(b.transposed(), panel, width);
  } else {
    for (Size column = 0; column < b.columns; ++column) {
      for (Size row = 0; row < b.rows; ++row) panel[row * width + column] = *b.at(row, column);
    }
  }
}

}  // namespace

template <class T>
void pack_panels(const Matrix<const T>& b, T* panels) {
  constexpr Size width = panel_width<T>;
  const Size whole = b.column_stride == 1 ? b.columns / width * width : 0;
  pack_whole_panels(b.column_range(0, whole), panels);
  for (Size first = whole; first < b.columns; first += width)
    pack_panel(b.column_range(first, std::min(width, b.columns - first)), panels + first * b.rows);
}

template void pack_panels(const Matrix<const float>&, float*);
template void pack_panels(const Matrix<const double>&, double*);

}  // namespace spool::kernels

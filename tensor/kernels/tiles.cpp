#include <algorithm>
#include <cstring>
#include <utility>

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/kernels/tiles.hpp>

namespace spool::kernels {
namespace {

/// Six rows of two vectors, and three operands, fill the sixteen registers of AVX2.
constexpr Size tallest_tile = 6;

/// A panel this deep stays in the first-level cache while the rows of `a` pass over it.
constexpr Size block_depth = 256;

/// This many rows of `a` stay in the second-level cache while the panels pass over them.
constexpr Size block_height = 192;

template <class T, Size Rows>
[[gnu::flatten]] void multiply_tile(const Product<T>& tile, Size ahead) {
  using V = Lanes<T>;
  std::array<V, Rows> left;
  std::array<V, Rows> right;
#pragma GCC unroll 6
  for (Size i = 0; i < Rows; ++i) {
    left[i] = tile.start == nullptr ? V(0) : V::load(tile.start + i * tile.start_row_stride);
    right[i] =
        tile.start == nullptr ? V(0) : V::load(tile.start + i * tile.start_row_stride + V::width);
  }
  const T* a = tile.a.data;
  const T* b = tile.b.data;
  const Size a_row = tile.a.row_stride, a_step = tile.a.column_stride, b_step = tile.b.row_stride;
#pragma GCC unroll 4
  for (Size k = tile.a.columns; k > 0; --k, a += a_step, b += b_step) {
    __builtin_prefetch(b + ahead, 0, 2);
    const V b_left = V::load(b);
    const V b_right = V::load(b + V::width);
#pragma GCC unroll 6
    for (Size i = 0; i < Rows; ++i) {
      const V factor = V::all(a[i * a_row]);
      left[i] = fma(factor, b_left, left[i]);
      right[i] = fma(factor, b_right, right[i]);
    }
  }
  T* result = tile.result.data;
  const Size result_row = tile.result.row_stride;
#pragma GCC unroll 6
  for (Size i = 0; i < Rows; ++i) {
    left[i].store(result + i * result_row);
    right[i].store(result + i * result_row + V::width);
  }
}

/// Splits the last rows nearly evenly, since a low tile would wait on the latency of its sums.
Size next_tile_height(Size rows) {
  return rows > 3 * tallest_tile ? tallest_tile : divide_up(rows, divide_up(rows, tallest_tile));
}

/// Covers one full-width panel with tiles, which prefetch the panel that lies `ahead` elements on.
template <class T>
void multiply_panel(const Product<T>& panel, Size ahead = 0) {
  static constexpr std::array by_height{&multiply_tile<T, 1>, &multiply_tile<T, 2>,
                                        &multiply_tile<T, 3>, &multiply_tile<T, 4>,
                                        &multiply_tile<T, 5>, &multiply_tile<T, 6>};
  for (Size row = 0; row < panel.a.rows;) {
    const Size height = next_tile_height(panel.a.rows - row);
    by_height[height - 1](panel.row_range(row, height), ahead);
    row += height;
  }
}

/// The last panel of a result may be narrow, and then goes through a buffer of full width.
template <class T>
void multiply_narrow_panel(const Product<T>& panel) {
  const Matrix<T>& result = panel.result;
  alignas(64) std::array<T, block_height * panel_width<T>> buffer;
  multiply_panel<T>(
      {panel.a, panel.b, {buffer.data(), result.rows, panel_width<T>, panel_width<T>}});
  for (Size row = 0; row < result.rows; ++row) {
    for (Size column = 0; column < result.columns; ++column) {
      const T start =
          panel.start == nullptr ? 0 : panel.start[row * panel.start_row_stride + column];
      *result.at(row, column) = start + buffer[row * panel_width<T> + column];
    }
  }
}

/// Writes the transpose of a 4 x 4 block. xsimd 8 has no portable shuffles.
template <class T>
void transpose_four(const T* from, Size from_stride, T* to, Size to_stride) {
  using Four [[gnu::vector_size(4 * sizeof(T))]] = T;
  Four a, b, c, d;
  std::memcpy(&a, from, sizeof(Four));
  std::memcpy(&b, from + from_stride, sizeof(Four));
  std::memcpy(&c, from + 2 * from_stride, sizeof(Four));
  std::memcpy(&d, from + 3 * from_stride, sizeof(Four));
  const Four ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  const Four ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const Four cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
  const Four cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  a = __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5);
  b = __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7);
  c = __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5);
  d = __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7);
  std::memcpy(to, &a, sizeof(Four));
  std::memcpy(to + to_stride, &b, sizeof(Four));
  std::memcpy(to + 2 * to_stride, &c, sizeof(Four));
  std::memcpy(to + 3 * to_stride, &d, sizeof(Four));
}

template <class T>
void pack_panel(const Matrix<const T> b, T* panel) {
  constexpr Size width = panel_width<T>;
  Size row = 0;
  if (b.columns < width) {
    std::fill_n(panel, b.rows * width, T{0});
  } else if (b.column_stride == 1) {
    for (; row < b.rows; ++row) std::memcpy(panel + row * width, b.at(row, 0), width * sizeof(T));
  } else if (b.row_stride == 1) {
    for (; row + 4 <= b.rows; row += 4) {
      for (Size column = 0; column < width; column += 4) {
        transpose_four(b.at(row, column), b.column_stride, panel + row * width + column, width);
      }
    }
  }
  for (; row < b.rows; ++row) {
    for (Size column = 0; column < b.columns; ++column)
      panel[row * width + column] = *b.at(row, column);
  }
}

/// One block of `a` against every panel. Packed panels lie `panel_depth` rows apart.
template <class T>
void multiply_block(const Product<T>& block, const T* panels, Size panel_depth) {
  constexpr Size width = panel_width<T>;
  alignas(64) std::array<T, block_depth * width> buffer;
  // Rows far apart crowd into few cache sets, which matters once a panel is read several times.
  const bool reads_in_place =
      block.b.column_stride == 1 && (block.a.rows <= 2 * tallest_tile ||
                                     block.b.rows * block.b.row_stride <= 2 * block_depth * width ||
                                     (block.a.rows <= 32 && block.b.row_stride % 64 != 0));
  for (Size column = 0; column < block.b.columns; column += width) {
    Product<T> panel = block.column_range(column, std::min(width, block.b.columns - column));
    const bool is_full = panel.b.columns == width;
    if (panels != nullptr) {
      panel.b = {panels + column * panel_depth, panel.b.rows, width, width};
    } else if (!is_full || !reads_in_place) {
      pack_panel(panel.b, buffer.data());
      panel.b = {buffer.data(), panel.b.rows, width, width};
    }
    if (is_full) {
      multiply_panel(panel, panels == nullptr ? 0 : width * panel_depth);
    } else {
      multiply_narrow_panel(panel);
    }
  }
}

}  // namespace

template <class T>
void pack_panels(const Matrix<const T>& b, T* panels) {
  for (Size column = 0; column < b.columns; column += panel_width<T>) {
    pack_panel(b.column_range(column, std::min(panel_width<T>, b.columns - column)),
               panels + column * b.rows);
  }
}

template <class T>
void multiply_with_tiles(const Product<T>& product, const T* panels) {
  const Size depth = product.a.columns;
  const Size step = depth <= block_depth ? depth : divide_up(depth, divide_up(depth, block_depth));
  for (Size row = 0; row < product.a.rows; row += block_height) {
    const Product rows = product.row_range(row, std::min(block_height, product.a.rows - row));
    Size k = 0;
    do {
      Product block = k == 0 ? rows : rows.accumulating();
      block.a = rows.a.column_range(k, std::min(step, depth - k));
      block.b = rows.b.row_range(k, block.a.columns);
      multiply_block(block, panels == nullptr ? nullptr : panels + k * panel_width<T>, depth);
    } while ((k += step) < depth);
  }
}

template void pack_panels(const Matrix<const float>&, float*);
template void pack_panels(const Matrix<const double>&, double*);
template void multiply_with_tiles(const Product<float>&, const float*);
template void multiply_with_tiles(const Product<double>&, const double*);

}  // namespace spool::kernels

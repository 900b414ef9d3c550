#include <algorithm>
#include <cstring>

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/kernels/tiles.hpp>
#include <spool/tensor/kernels/transpose.hpp>

namespace spool::kernels {
namespace {

/// Six rows of two vectors, and three operands, fill the sixteen registers of AVX2.
constexpr Size tallest_tile = 6;

/// A strip of `a` this deep stays in the first-level cache while it passes over a block of `b`.
constexpr Size block_depth = 256;

/// A block of `b` lies in the second-level cache; in the first, if few strips will pass over it.
constexpr Size large_block_bytes = 128 * 1024, small_block_bytes = 16 * 1024;
constexpr Size few_rows = 64;
/// With fewer rows, looking ahead comes in bursts that stall as long as packing would.
constexpr Size many_rows = 320;

/// A block's panels lie `step` elements apart, and a tile prefetches `ahead` of what it reads.
struct Spacing {
  Size step;
  Size ahead = 0;
};

/// `Rows` rows of a product whose width is a whole number of panels.
template <class T, Size Rows>
[[gnu::flatten]] void multiply_strip(const Product<T>& strip, Spacing spacing) {
  using V = Lanes<T>;
  const auto [a, b, result, start] = strip;
  const T* panel = b.data;
  for (Size column = 0; column < result.columns; column += panel_width<T>, panel += spacing.step) {
    std::array<V, Rows> left, right;
#pragma GCC unroll 6
    for (Size i = 0; i < Rows; ++i) {
      if (start.data == nullptr) {
        left[i] = right[i] = 0;
      } else if (start.column_stride == 0) {
        left[i] = right[i] = V::all(start.data[i * start.row_stride]);
      } else {
        left[i] = V::load(start.data + i * start.row_stride + column);
        right[i] = V::load(start.data + i * start.row_stride + column + V::width);
      }
    }
    const T *factors = a.data, *row = panel;
#pragma GCC unroll 4
    for (Size k = a.columns; k > 0; --k, factors += a.column_stride, row += b.row_stride) {
      __builtin_prefetch(row + spacing.ahead, 0, 2);
      const V b_left = V::load(row), b_right = V::load(row + V::width);
#pragma GCC unroll 6
      for (Size i = 0; i < Rows; ++i) {
        const V factor = V::all(factors[i * a.row_stride]);
        left[i] = fma(factor, b_left, left[i]);
        right[i] = fma(factor, b_right, right[i]);
      }
    }
#pragma GCC unroll 6
    for (Size i = 0; i < Rows; ++i) {
      left[i].store(result.data + i * result.row_stride + column);
      right[i].store(result.data + i * result.row_stride + column + V::width);
    }
  }
}

/// The size of the parts when `count` is cut nearly evenly into parts of at most `most`.
Size even_part(Size count, Size most) {
  return count <= most ? count : divide_up(count, divide_up(count, most));
}

/// Loads what the next block is made of into the cache, a little before each strip of this one.
template <class T>
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const Matrix<const T>& next, Size strips)
      : runs_(next.column_stride == 1 ? next : next.transposed()),
        share_(runs_.column_stride == 1 ? divide_up(runs_.rows, strips) : 0) {}

  void advance() {
    for (const Size end = std::min(done_ + share_, runs_.rows); done_ < end; ++done_) {
      for (Size i = 0; i < runs_.columns; i += 64 / sizeof(T))
        __builtin_prefetch(runs_.at(done_, i), 0, 2);
    }
  }

 private:
  Matrix<const T> runs_;
  Size share_ = 0, done_ = 0;
};

template <class T>
void multiply_strips(const Product<T>& block, Spacing spacing, Lookahead<T>& lookahead) {
  static constexpr std::array by_height{&multiply_strip<T, 1>, &multiply_strip<T, 2>,
                                        &multiply_strip<T, 3>, &multiply_strip<T, 4>,
                                        &multiply_strip<T, 5>, &multiply_strip<T, 6>};
  for (Size row = 0; row < block.a.rows;) {
    // The last rows are split evenly, since a low tile would wait on the latency of its sums.
    const Size rest = block.a.rows - row;
    const Size height = rest > 3 * tallest_tile ? tallest_tile : even_part(rest, tallest_tile);
    lookahead.advance();
    by_height[height - 1](block.row_range(row, height), spacing);
    row += height;
  }
}

/// The columns of a transposed `a` may lie so far apart that they crowd into few cache sets. Some
/// of its rows at a time are then copied close together.
template <class T>
void multiply_full_panels(const Product<T>& block, Spacing spacing, Lookahead<T> lookahead) {
  constexpr Size group = 4 * tallest_tile;
  const Matrix<const T>& a = block.a;
  const bool is_spread_out = a.row_stride == 1 && a.column_stride * sizeof(T) >= 1024 &&
                             block.result.columns >= 4 * panel_width<T>;
  alignas(64) std::array<T, block_depth * group> buffer;
  Size row = 0;
  for (; is_spread_out && row + group <= a.rows; row += group) {
    for (Size k = 0; k < a.columns; ++k)
      std::memcpy(&buffer[k * group], a.at(row, k), group * sizeof(T));
    Product<T> rows = block.row_range(row, group);
    rows.a = {buffer.data(), group, a.columns, 1, group};
    multiply_strips(rows, spacing, lookahead);
  }
  multiply_strips(block.row_range(row, a.rows - row), spacing, lookahead);
}

/// The last panel of a result may be narrow, and then goes through a buffer of full width.
template <class T>
void multiply_narrow_panel(const Product<T>& panel) {
  constexpr Size width = panel_width<T>, group = 24 * tallest_tile;
  alignas(64) std::array<T, group * width> buffer;
  for (Size first = 0; first < panel.a.rows; first += group) {
    const auto [a, b, result, start] =
        panel.row_range(first, std::min(group, panel.a.rows - first));
    multiply_full_panels<T>({a, b, {buffer.data(), a.rows, width, width}}, {}, {});
    // A column at a time, because a compiler makes too much of a short row.
    for (Size column = 0; column < result.columns; ++column) {
      for (Size row = 0; row < a.rows; ++row) {
        *result.at(row, column) =
            buffer[row * width + column] + (start.data == nullptr ? 0 : *start.at(row, column));
      }
    }
  }
}

/// Rows far apart crowd into few cache sets, which matters once a panel is read several times.
template <class T>
bool is_read_in_place(const Matrix<const T>& b, Size a_rows) {
  const bool is_small = b.rows * b.row_stride * sizeof(T) <= 2 * small_block_bytes;
  return b.column_stride == 1 &&
         (a_rows <= 2 * tallest_tile || is_small || (a_rows <= 32 && b.row_stride % 64 != 0));
}

/// A product no deeper than `block_depth`, after which comes one with the rows `below`. Its
/// `panels`, if any, lie `panel_depth` rows apart.
template <class T>
void multiply_layer(const Product<T>& layer, const Matrix<const T>& below, const T* panels,
                    Size panel_depth) {
  constexpr Size width = panel_width<T>;
  const Size depth = layer.b.rows, columns = layer.b.columns, full = columns / width;
  const Size bytes = layer.a.rows <= few_rows ? small_block_bytes : large_block_bytes;
  const Size most = bytes / Size{sizeof(T) * width} / std::max<Size>(depth, 1);
  const Size block_width = width * even_part(std::max<Size>(full, 1), std::max<Size>(most, 1));
  const Scratch<T> buffer(panels == nullptr ? depth * block_width + 1 : 1);
  for (Size column = 0; column < columns;) {
    const Size count =
        column < full * width ? std::min(block_width, full * width - column) : columns - column;
    Product<T> block = layer.column_range(column, count);
    Spacing spacing{width};
    if (panels != nullptr) {
      block.b = {panels + column * panel_depth, depth, count, width};
      spacing = {width * panel_depth, count * panel_depth};
    } else if (count < width || !is_read_in_place(layer.b, layer.a.rows)) {
      pack_panels(block.b, buffer.data());
      block.b = {buffer.data(), depth, count, width};
      spacing = {width * depth, 16 * width};
    }
    column += count;
    Lookahead<T> lookahead;
    if (layer.a.rows >= many_rows) {
      const Matrix rest = column < columns ? layer.b.column_range(column, columns - column) : below;
      lookahead = {rest.column_range(0, std::min(block_width, rest.columns)),
                   layer.a.rows / tallest_tile};
    }
    count < width ? multiply_narrow_panel(block) : multiply_full_panels(block, spacing, lookahead);
  }
}

}  // namespace

template <class T>
void pack_panels(const Matrix<const T>& b, T* panels) {
  constexpr Size width = panel_width<T>;
  const Size full = b.column_stride == 1 ? b.columns / width * width : 0;
  // A few rows at a time, so that they are read in order and the panels are written in runs.
  for (Size first = 0; first < b.rows; first += 8) {
    for (Size column = 0; column < full; column += width) {
      for (Size row = first; row < std::min(first + 8, b.rows); ++row)
        std::memcpy(panels + column * b.rows + row * width, b.at(row, column), width * sizeof(T));
    }
  }
  for (Size first = full; first < b.columns; first += width) {
    const Matrix part = b.column_range(first, std::min(width, b.columns - first));
    T* panel = panels + first * b.rows;
    if (part.columns < width) std::fill_n(panel, b.rows * width, T{0});
    if (b.row_stride == 1) {
      transpose(part.transposed(), panel, width);
      continue;
    }
    for (Size column = 0; column < part.columns; ++column) {
      for (Size row = 0; row < b.rows; ++row) panel[row * width + column] = *part.at(row, column);
    }
  }
}

template <class T>
void multiply_with_tiles(const Product<T>& product, const T* panels) {
  const Size depth = product.a.columns, step = even_part(depth, block_depth);
  Size k = 0;
  do {
    Product layer = k == 0 ? product : product.accumulating();
    layer.a = product.a.column_range(k, std::min(step, depth - k));
    layer.b = product.b.row_range(k, layer.a.columns);
    const Size next = k + layer.b.rows;
    multiply_layer(layer, product.b.row_range(next, std::min(step, depth - next)),
                   panels == nullptr ? nullptr : panels + k * panel_width<T>, depth);
  } while ((k += step) < depth);
}

template void pack_panels(const Matrix<const float>&, float*);
template void pack_panels(const Matrix<const double>&, double*);
template void multiply_with_tiles(const Product<float>&, const float*);
template void multiply_with_tiles(const Product<double>&, const double*);

}  // namespace spool::kernels

#include <algorithm>
#include <cstring>
#include <span>

#include <spool/tensor/kernels/caches.hpp>
#include <spool/tensor/kernels/products/starts.hpp>
#include <spool/tensor/kernels/products/tiles.hpp>
#include <spool/tensor/kernels/simd/pairs.hpp>

namespace spool::kernels {
namespace {

/// With fewer rows, looking ahead in `b` comes in bursts that stall as long as packing would.
constexpr Size many_rows = 320;

/// A block's panels lie `step` elements apart. For each row of them that a tile reads, it
/// prefetches the one cache line that is `ahead`: more would hold up its own loads.
struct Spacing {
  Size step;
  Size ahead = 0;
};

/// `Rows` rows of a product whose width is a whole number of tiles of `Vectors` vectors.
template <class T, class Terms, Size Rows, Size Vectors>
[[gnu::flatten]] void multiply_strip(const Product<T>& strip, Spacing spacing) {
  using V = Lanes<T>;
  constexpr Size width = Vectors * V::width;
  const auto [a, b, result, start] = strip;
  const T* panel = b.data;
  for (Size column = 0; column < result.columns; column += width, panel += spacing.step) {
    std::array<std::array<V, Vectors>, Rows> sums;
    const auto for_each_sum = [&sums](const auto& body) {
#pragma GCC unroll 8
      for (Size i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
        for (Size j = 0; j < Vectors; ++j) body(sums[i][j], i, j * V::width);
      }
    };
    for_each_sum([](V& sum, Size, Size) { sum = 0; });
    const T *factors = a.data, *row = panel;
#pragma GCC unroll 2
    for (Size k = a.columns; k > 0; --k, factors += a.column_stride, row += b.row_stride) {
      __builtin_prefetch(row + spacing.ahead);
      for_each_sum([&](V& sum, Size i, Size j) {
        sum = Terms::add(sum, factors[i * a.row_stride], V::load(row + j));
      });
    }
    if (start.column_stride == 1) {
      for_each_sum([&](V& sum, Size i, Size j) {
        sum = sum + V::load(start.data + i * start.row_stride + column + j);
      });
    } else if (start.data != nullptr) {
      for_each_sum([&](V& sum, Size i, Size) { sum = sum + V::all(*start.at(i, 0)); });
    }
    for_each_sum([&](V& sum, Size i, Size j) {
      sum.store(result.data + i * result.row_stride + column + j);
    });
  }
}

template <class T>
using Strip = void (*)(const Product<T>&, Spacing);

/// The functions for tiles of each height, from 1.
template <class T, class Terms, Size Vectors>
constexpr auto strips_by_height = []<Size... Less>(std::integer_sequence<Size, Less...>) {
  return std::array{&multiply_strip<T, Terms, Less + 1, Vectors>...};
}(std::make_integer_sequence<Size, tile_height(Vectors)>{});

template <class T, class Terms>
constexpr auto strips_by_vectors = []<Size... Less>(std::integer_sequence<Size, Less...>) {
  return std::array{std::span<const Strip<T>>(strips_by_height<T, Terms, Less + 1>)...};
}(std::make_integer_sequence<Size, panel_vectors>{});

/// Loads a matrix that is soon to be read into the cache, a little before each strip.
template <class T>
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const Matrix<const T>& next, Size strips)
      : runs_(next.column_stride == 1 ? next : next.transposed()),
        share_(runs_.column_stride == 1 ? divide_up(runs_.rows, strips) : 0) {}

  void advance() {
    for (const Size end = std::min(done_ + share_, runs_.rows); done_ < end; ++done_) {
      for (Size i = 0; i < runs_.columns; i += cache_line_bytes / sizeof(T))
        __builtin_prefetch(runs_.at(done_, i), 0, 2);
    }
  }

 private:
  Matrix<const T> runs_;
  Size share_ = 0, done_ = 0;
};

/// Stays one strip ahead in an `a` that is too tall to be in the cache.
template <class T>
Lookahead<T> lookahead_down(const Matrix<const T>& a, Size height) {
  const Size below = a.rows - height;
  if (below <= 0 || a.column_stride != 1 ||
      below * a.columns * Size{sizeof(T)} <= caches().second_level)
    return {};
  return {a.row_range(height, below), divide_up(below, height)};
}

template <class Terms, class T>
void multiply_strips(const Product<T>& block, Spacing spacing, Lookahead<T>& lookahead) {
  const Size vectors = std::min(block.result.columns / Lanes<T>::width, panel_vectors);
  const auto& strips = strips_by_vectors<T, Terms>[vectors - 1];
  const Size tallest = std::ssize(strips);
  Lookahead<T> rows_below = lookahead_down(block.a, tallest);
  for (Size row = 0, turn = 0; row < block.a.rows; ++turn) {
    // The last rows are split evenly, since a low tile would wait on the latency of its sums.
    const Size rest = block.a.rows - row;
    const Size height = rest > 3 * tallest ? tallest : even_part(rest, tallest);
    lookahead.advance();
    rows_below.advance();
    // The strips take turns at the lines of a panel's row.
    const Size line = turn * Size{cache_line_bytes / sizeof(T)} % panel_width<T>;
    strips[height - 1](block.row_range(row, height), {spacing.step, spacing.ahead + line});
    row += height;
  }
}

/// Whole panels, or one narrow panel of whole vectors. The columns of a transposed `a` may lie so
/// far apart that they crowd into few cache sets. Some of its rows at a time are then copied close
/// together.
template <class Terms, class T>
void multiply_block(const Product<T>& block, Spacing spacing, Lookahead<T> lookahead) {
  constexpr Size group = 4 * tile_height(panel_vectors);
  const Matrix<const T>& a = block.a;
  const bool is_spread_out = a.row_stride == 1 && a.column_stride * Size{sizeof(T)} >= 1024 &&
                             block.result.columns >= 8 * Lanes<T>::width;
  alignas(cache_line_bytes) std::array<T, block_depth * group> buffer;
  Size row = 0;
  for (; is_spread_out && row + group <= a.rows; row += group) {
    for (Size k = 0; k < a.columns; ++k)
      std::memcpy(&buffer[k * group], a.at(row, k), group * sizeof(T));
    Product<T> rows = block.row_range(row, group);
    rows.a = {buffer.data(), group, a.columns, 1, group};
    multiply_strips<Terms>(rows, spacing, lookahead);
  }
  multiply_strips<Terms>(block.row_range(row, a.rows - row), spacing, lookahead);
}

/// A panel that ends within a vector goes through a buffer of whole ones.
template <class Terms, class T>
void multiply_ragged_panel(const Product<T>& panel) {
  constexpr Size group = 48;
  alignas(cache_line_bytes) std::array<T, group * panel_width<T>> buffer;
  const Size width = padded<T>(panel.result.columns);
  for (Size first = 0; first < panel.a.rows; first += group) {
    const auto [a, b, result, start] =
        panel.row_range(first, std::min(group, panel.a.rows - first));
    multiply_block<Terms, T>({a, b, {buffer.data(), a.rows, width, width}}, {}, {});
    write_with_start<T>({buffer.data(), a.rows, result.columns, width}, start, result);
  }
}

/// Rows far apart crowd into few cache sets, which matters once a panel is read several times.
template <class T>
bool is_read_in_place(const Matrix<const T>& b, Size a_rows) {
  const bool is_small = b.rows * b.row_stride * Size{sizeof(T)} <= caches().first_level;
  return b.column_stride == 1 && b.columns % Lanes<T>::width == 0 &&
         (a_rows <= 2 * tile_height(panel_vectors) || is_small ||
          (a_rows <= 32 && b.row_stride % 64 != 0));
}

/// How many columns of `b` make a block. It shares the second-level cache with the next one, and
/// with what passes through of `a` and the result.
template <class T>
Size block_columns(const Matrix<const T>& b) {
  const Size panel_bytes = std::max<Size>(b.rows, 1) * panel_width<T> * sizeof(T);
  const Size panels = std::max<Size>(b.columns / panel_width<T>, 1),
             room = caches().second_level / 4;
  if (panels * panel_bytes <= room) return panels * panel_width<T>;
  return even_part(panels, std::max<Size>(room / panel_bytes, 1)) * panel_width<T>;
}

/// The rows of `product.b` from `first`, `depth` of them, with their columns of `product.a`.
template <class Terms, class T>
void multiply_layer(const Product<T>& product, const T* panels, Size first, Size depth) {
  constexpr Size width = panel_width<T>;
  Product layer = first == 0 ? product : product.accumulating();
  layer.a = product.a.column_range(first, depth);
  layer.b = product.b.row_range(first, depth);
  const Size columns = layer.b.columns, whole = columns / width * width;
  const Size block_width = block_columns(layer.b), all_rows = product.b.rows;
  const Scratch<T> buffer(panels == nullptr ? depth * block_width + 1 : 1);
  for (Size column = 0; column < columns;) {
    const Size count = column < whole ? std::min(block_width, whole - column) : columns - column;
    const Size stride = std::min(width, padded<T>(count));
    Product<T> block = layer.column_range(column, count);
    Spacing spacing{width};
    if (panels != nullptr) {
      block.b = {panels + column * all_rows + first * stride, depth, count, stride};
      const Size to_next_layer = depth * width - column * all_rows;
      spacing = {width * all_rows, column + count < columns ? count * all_rows : to_next_layer};
    } else if (!is_read_in_place(block.b, layer.a.rows)) {
      pack_panels(block.b, buffer.data());
      block.b = {buffer.data(), depth, count, stride};
      spacing = {width * depth, 8 * width};
    }
    column += count;
    Lookahead<T> lookahead;
    if (layer.a.rows >= many_rows) {
      const Size below = first + depth;
      const Matrix rest = column < columns
                              ? layer.b.column_range(column, columns - column)
                              : product.b.row_range(below, std::min(depth, all_rows - below));
      lookahead = {rest.column_range(0, std::min(block_width, rest.columns)),
                   layer.a.rows / tile_height(panel_vectors)};
    }
    if (count % Lanes<T>::width == 0) {
      multiply_block<Terms>(block, spacing, lookahead);
    } else {
      multiply_ragged_panel<Terms>(block);
    }
  }
}

}  // namespace

template <class T, class Terms>
void multiply_with_tiles(const Product<T>& product, const T* panels) {
  const Size depth = product.a.columns, step = even_part(depth, block_depth);
  Size first = 0;
  do {
    multiply_layer<Terms>(product, panels, first, std::min(step, depth - first));
  } while ((first += step) < depth);
}

template void multiply_with_tiles(const Product<float>&, const float*);
template void multiply_with_tiles(const Product<double>&, const double*);
template void multiply_with_tiles<float, NativePairProducts>(const Product<float>&, const float*);
template void multiply_with_tiles<float, EmulatedPairProducts>(const Product<float>&, const float*);

}  // namespace spool::kernels

#include <atomic>

#include <spool/tensor/detail/allowances.hpp>
#include <spool/tensor/kernels/pointwise/map.hpp>
#include <spool/tensor/kernels/products/rounding.hpp>
#include <spool/tensor/kernels/products/tiles.hpp>
#include <spool/tensor/kernels/simd/pairs.hpp>

namespace spool::kernels {
namespace {

std::atomic<bool> emulates_bf16 = false;

/// How much of each factor is rounded at a time. No tile's height leaves a remainder of the rows.
constexpr Size rounded_rows = 240, rounded_columns = 1024;

/// `low` and `high` have their elements `step` apart. A null `high` is zeros.
void round_run(const float* low, const float* high, Size step, Size count, float* pairs) {
  const auto with_zero = [](Lanes<float> x) { return rounded_pairs(x, 0); };
  const auto with_other = [](Lanes<float> x, Lanes<float> y) { return rounded_pairs(x, y); };
  if (step != 1) {
    for (Size i = 0; i < count; ++i) {
      with_other(Lanes<float>::all(low[i * step]), high == nullptr ? 0 : high[i * step])
          .store_last(pairs + i, 1);
    }
  } else if (high == nullptr) {
    map_row(with_zero, count, std::array{pairs}, low);
  } else {
    map_row(with_other, count, std::array{pairs}, low, high);
  }
}

/// Some of the pairs along a product's depth.
struct PairRange {
  Size first, count;
};

PairRange all_pairs(Size depth) { return {0, divide_up(depth, 2)}; }

/// Pairs the two halves of the rows of `x`. It keeps whichever of the rows and the columns lie
/// together, and `room` may be where a contiguous `x` lies.
[[gnu::flatten]] Matrix<const float> paired_rows(const Matrix<const float> x, PairRange range,
                                                 float* room) {
  const auto [first, count] = range;
  const Size second = first + divide_up(x.rows, 2), whole = std::min(count, x.rows - second);
  if (x.row_stride == 1 && x.column_stride != 1) {
    for (Size column = 0; column < x.columns; ++column) {
      float* pairs = room + column * count;
      round_run(x.at(first, column), x.at(second, column), 1, whole, pairs);
      if (whole < count) round_run(x.at(first + whole, column), nullptr, 1, 1, pairs + whole);
    }
    return {room, count, x.columns, 1, count};
  }
  for (Size row = 0; row < count; ++row) {
    round_run(x.at(first + row, 0), row < whole ? x.at(second + row, 0) : nullptr, x.column_stride,
              x.columns, room + row * x.columns);
  }
  return {room, count, x.columns, x.columns};
}

/// The panels have room for `product.b.rows` rows, of which the first hold the range.
void multiply_by_paired_panels(Product<float> product, PairRange range, const float* panels,
                               Bf16 how) {
  const Size rows = product.a.rows, step = std::min(rows, rounded_rows);
  const Scratch<float> room(step * range.count);
  product.b = {panels, product.b.rows, product.b.columns, 0, 0};
  for (Size row = 0; row < rows; row += step) {
    Product part = product.row_range(row, std::min(step, rows - row));
    part.a = paired_rows(part.a.transposed(), range, room.data()).transposed();
    if (how == Bf16::native) {
      multiply_with_tiles<float, NativePairProducts>(part, panels);
    } else {
      multiply_with_tiles<float, EmulatedPairProducts>(part, panels);
    }
  }
}

void pack_paired_panels(const Matrix<const float>& b, PairRange range, float* panels) {
  constexpr Size step = 4 * panel_width<float>;
  const Scratch<float> room(range.count * step);
  for (Size column = 0; column < b.columns; column += step) {
    const Matrix block = b.column_range(column, std::min(step, b.columns - column));
    pack_panels(paired_rows(block, range, room.data()), panels + column * range.count);
  }
}

/// Its layers are those of the tiles, so it gives the same bits as prepared panels do.
void multiply_in_pairs(const Product<float>& product, Bf16 how) {
  const Size pairs = all_pairs(product.a.columns).count, columns = product.b.columns;
  const Size layer = even_part(pairs, block_depth);
  const Size block = padded<float>(even_part(columns, rounded_columns));
  const Scratch<float> panels(layer * block);
  for (Size column = 0; column < columns; column += block) {
    const Product whole = product.column_range(column, std::min(block, columns - column));
    for (Size first = 0; first < pairs; first += layer) {
      const PairRange range{first, std::min(layer, pairs - first)};
      pack_paired_panels(whole.b, range, panels.data());
      Product part = first == 0 ? whole : whole.accumulating();
      part.b.rows = range.count;
      multiply_by_paired_panels(part, range, panels.data(), how);
    }
  }
}

}  // namespace

void emulate_bf16(bool emulates) { emulates_bf16 = emulates; }

Bf16 bf16_in_use() {
  if (!detail::Allowances::now().has(Device::cpu(), detail::Shortened::bf16)) return Bf16::off;
  if (emulates_bf16) return Bf16::emulated;
  return has_pair_products() ? Bf16::native : Bf16::off;
}

template <class T>
void Rounding<T>::prepare(T* panels, Size depth, Size columns) const {
  if constexpr (std::same_as<T, float>) {
    for (Size first = 0; *this && first < columns; first += panel_width<T>) {
      const Size width = std::min(panel_width<T>, padded<T>(columns - first));
      T* panel = panels + first * depth;
      paired_rows({panel, depth, width, width}, all_pairs(depth), panel);
    }
  }
}

template <class T>
void Rounding<T>::pack(const Matrix<const T>& b, T* panels) const {
  constexpr Size width = panel_width<T>;
  parallel_for(divide_up(b.columns, width), b.rows * width, [&](Size begin, Size end) {
    const Size first = begin * width, count = std::min(end * width, b.columns) - first;
    pack_panels(b.column_range(first, count), panels + first * b.rows);
    prepare(panels + first * b.rows, b.rows, count);
  });
}

template <class T>
void Rounding<T>::multiply(const Product<T>& product, const T* panels) const {
  if constexpr (std::same_as<T, float>) {
    if (*this && panels == nullptr) return multiply_in_pairs(product, how_);
    if (*this)
      return multiply_by_paired_panels(product, all_pairs(product.a.columns), panels, how_);
  }
  multiply_with_tiles(product, panels);
}

template class Rounding<float>;
template class Rounding<double>;

}  // namespace spool::kernels

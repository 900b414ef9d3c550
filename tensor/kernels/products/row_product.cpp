#include <algorithm>

#include <spool/tensor/kernels/caches.hpp>
#include <spool/tensor/kernels/products/deep_product.hpp>
#include <spool/tensor/kernels/products/row_product.hpp>
#include <spool/tensor/kernels/products/starts.hpp>
#include <spool/tensor/kernels/simd/folds.hpp>
#include <spool/tensor/kernels/simd/narrow_lanes.hpp>

namespace spool::kernels {
namespace {

/// As many sums as the registers hold, which hides their latency.
constexpr Size most_vectors = 10;
constexpr Size few_rows = 6;
constexpr Size longest_sum = 1024;

/// The row `x` times a matrix whose rows are contiguous, and fill `Vectors` vectors.
template <class T, Size Vectors>
[[gnu::flatten]] void combine_rows(const T* x, const Matrix<const T> b, T* out) {
  using V = Lanes<T>;
  if (Vectors > 1 && b.columns < V::width) __builtin_unreachable();
  std::array<V, Vectors> totals;
  totals.fill(0);
  for (Size k = 0; k < b.rows; ++k) {
    const V factor = V::all(x[k]);
    const T* row = b.data + k * b.row_stride;
#pragma GCC unroll 10
    for (Size j = 0; j + 1 < Vectors; ++j)
      totals[j] = fma(factor, V::load(row + j * V::width), totals[j]);
    totals.back() = fma(factor, V::load_last(row, b.columns), totals.back());
  }
  for (Size j = 0; j + 1 < Vectors; ++j) totals[j].store(out + j * V::width);
  totals.back().store_last(out, b.columns);
}

template <class T>
void combine_all_rows(const T* x, const Matrix<const T>& b, T* out) {
  if (b.rows > longest_sum) {
    return multiply_by_halves(
        Product<T>{{x, 1, b.rows, b.rows}, b, {out, 1, b.columns, b.columns}},
        [](const Product<T>& half) { combine_all_rows(half.a.data, half.b, half.result.data); });
  }
  static constexpr auto by_vectors = []<Size... Less>(std::integer_sequence<Size, Less...>) {
    return std::array{&combine_rows<T, Less + 1>...};
  }(std::make_integer_sequence<Size, most_vectors>{});
  for (Size first = 0; first < b.columns;) {
    const Size rest = divide_up(b.columns - first, Lanes<T>::width);
    const Size vectors = divide_up(rest, divide_up(rest, most_vectors));
    const Size count = std::min(vectors * Lanes<T>::width, b.columns - first);
    by_vectors[vectors - 1](x, b.column_range(first, count), out + first);
    first += count;
  }
}

/// The row `x` times contiguous columns, one for each lane of the result.
template <class T, class Stored>
[[gnu::flatten]] void dot_columns(const T* x, const Matrix<const Stored> b, T* out) {
  using V = Lanes<T>;
  const Size depth = b.rows, stride = b.column_stride;
  if constexpr (!Narrow<Stored>) {
    for (Size j = 0; b.columns < V::width && j < b.columns; ++j)
      out[j] = static_cast<T>(sum_row(std::multiplies{}, depth, x, b.at(0, j)));
    if (b.columns < V::width) return;
  }
  const auto is_new = V::new_in_last(depth);
  const V last = V::load_last(x, depth);
  for_each_group(b.columns, V::width, [&](Size first) {
    const Stored* columns = b.at(0, first);
    std::array<V, V::width> totals;
    totals.fill(0);
    for (Size k = 0; k + V::width < depth; k += V::width) {
      const V factor = V::load(x + k);
#pragma GCC unroll 16
      for (Size j = 0; j < V::width; ++j) {
        const Stored* part = columns + j * stride + k;
        // Widening takes so many instructions that the core does not look far enough ahead itself.
        if constexpr (Narrow<Stored>)
          __builtin_prefetch(part + 8 * cache_line_bytes / Size{sizeof(Stored)});
        totals[j] = fma(factor, load_as<T>(part), totals[j]);
      }
    }
#pragma GCC unroll 16
    for (Size j = 0; j < V::width; ++j) {
      const V end = load_last_as<T>(columns + j * stride, depth);
      totals[j] = where(is_new, fma(last, end, totals[j]), totals[j]);
    }
    V::sums(totals).store(out + first);
  });
}

/// The same for a matrix that may come from main memory, which one core reads quickest as many long
/// streams. Each lane goes through a run of columns, so there must be a column for each.
template <class T, class Stored>
void stream_columns(const T* x, const Matrix<const Stored>& b, T* out) {
  constexpr Size lanes = Lanes<T>::width;
  if (b.rows > longest_sum * lanes) {
    return multiply_by_halves(
        Product<T, Stored>{{x, 1, b.rows, b.rows}, b, {out, 1, b.columns, b.columns}},
        [](const auto& half) { stream_columns(half.a.data, half.b, half.result.data); });
  }
  // The longest odd run, which spreads the streams over the cache's sets.
  const Size run = (b.columns / lanes - 1) | 1;
  for (Size i = 0; i < run; ++i) {
    std::array<T, lanes> sums;
    dot_columns<T, Stored>(x, {b.at(0, i), b.rows, lanes, 1, run * b.column_stride}, sums.data());
    for (Size lane = 0; lane < lanes; ++lane) out[lane * run + i] = sums[lane];
  }
  if (run * lanes == b.columns) return;
  // The rest takes in finished columns if it would not fill a vector.
  const Size first = std::min(run * lanes, b.columns - lanes);
  dot_columns(x, b.column_range(first, b.columns - first), out + first);
}

template <class Stored>
bool has_long_columns(const Matrix<const Stored>& b) {
  return b.row_stride == 1 && (b.column_stride != 1 || b.rows > b.columns);
}

/// The vector `x`, of one row, times `b`.
template <class T, class Stored>
void times_matrix(const Matrix<const T>& x, const Matrix<const Stored>& b, T* out) {
  if (x.column_stride != 1) {
    const Scratch<T> row(x.columns);
    for (Size k = 0; k < x.columns; ++k) row[k] = *x.at(0, k);
    return times_matrix<T>({row.data(), 1, x.columns, x.columns}, b, out);
  }
  if constexpr (!Narrow<Stored>) {
    if (!has_long_columns(b)) return combine_all_rows(x.data, b, out);
  }
  const bool streams = b.rows >= 256 && b.columns >= Lanes<T>::width;
  streams ? stream_columns(x.data, b, out) : dot_columns(x.data, b, out);
}

}  // namespace

template <class T>
bool suits_row_kernel(const Product<T>& product) {
  const auto& [a, b, result, start] = product;
  const Matrix<const T>& matrix = a.rows == 1 ? b : a;
  return (a.rows == 1 || b.columns == 1) && a.columns > 0 &&
         (matrix.row_stride == 1 || matrix.column_stride == 1);
}

template <class T>
void multiply_row(const Product<T>& product) {
  const auto& [a, b, result, start] = product;
  if (a.rows == 1 && start.data != result.data) {
    times_matrix(a, b, result.data);
    if (start.data != nullptr) write_with_start<T>({result.data, 1, b.columns}, start, result);
    return;
  }
  const Scratch<T> sums(a.rows * b.columns);
  if (a.rows == 1) {
    times_matrix(a, b, sums.data());
    return write_with_start<T>({sums.data(), 1, b.columns}, start, result);
  }
  times_matrix(b.transposed(), a.transposed(), sums.data());
  for (Size row = 0; row < a.rows; ++row)
    *result.at(row, 0) = sums[row] + (start.data == nullptr ? 0 : *start.at(row, 0));
}

template <class T, class Stored>
bool suits_few_rows(const Product<T, Stored>& product) {
  const Matrix<const Stored>& b = product.b;
  if (product.a.rows > few_rows || std::min(b.rows, b.columns) < Lanes<T>::width) return false;
  return has_long_columns(b) && (Narrow<Stored> || b.rows * b.columns >= Size{1} << 16);
}

template <class T, class Stored>
void multiply_few_rows(const Product<T, Stored>& product) {
  const Size depth = product.b.rows, width = product.b.columns, lanes = Lanes<T>::width;
  const Size fitting = caches().first_level / 2 / (depth * Size{sizeof(Stored)}) / lanes * lanes;
  const Size step = product.a.rows == 1 ? width : std::max(fitting, lanes);
  const Scratch<T> sums(step + lanes);
  for (Size first = 0, count = 0; first < width; first += count) {
    count = width - first < step + lanes ? width - first : step;
    for (Size row = 0; row < product.a.rows; ++row) {
      const auto [a, b, result, start] = product.column_range(first, count).row_range(row, 1);
      times_matrix(a, b, sums.data());
      write_with_start<T>({sums.data(), 1, count}, start, result);
    }
  }
}

template bool suits_few_rows(const Product<float>&);
template bool suits_few_rows(const Product<double>&);
template bool suits_few_rows(const Product<float, BFloat16>&);
template bool suits_few_rows(const Product<float, Float16>&);
template void multiply_few_rows(const Product<float>&);
template void multiply_few_rows(const Product<double>&);
template void multiply_few_rows(const Product<float, BFloat16>&);
template void multiply_few_rows(const Product<float, Float16>&);
template bool suits_row_kernel(const Product<float>&);
template bool suits_row_kernel(const Product<double>&);
template void multiply_row(const Product<float>&);
template void multiply_row(const Product<double>&);

}  // namespace spool::kernels

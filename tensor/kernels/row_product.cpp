#include <algorithm>

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/kernels/lanes.hpp>
#include <spool/tensor/kernels/row_product.hpp>

namespace spool::kernels {
namespace {

/// As many sums as the registers hold, which hides their latency.
constexpr Size most_vectors = 10;

/// A row times `count` columns, which fill `Vectors` vectors, of a matrix whose rows are
/// contiguous.
template <class T, Size Vectors>
[[gnu::flatten]] void combine_rows(const Product<T>& product, Size first, Size count) {
  using V = Lanes<T>;
  // The last vector may overlap the one before it.
  const auto offset = [=](Size j) { return j + 1 < Vectors ? j * V::width : count - V::width; };
  std::array<V, Vectors> totals;
  totals.fill(0);
  const Matrix a = product.a, b = product.b.column_range(first, count);
  for (Size k = 0; k < b.rows; ++k) {
    const V factor = V::all(a.data[k]);
#pragma GCC unroll 10
    for (Size j = 0; j < Vectors; ++j)
      totals[j] = fma(factor, V::load(b.data + k * b.row_stride + offset(j)), totals[j]);
  }
  for (Size j = 0; j < Vectors; ++j) totals[j].store(product.result.data + first + offset(j));
}

template <class T>
void combine_all_rows(const Product<T>& product) {
  static constexpr auto by_vectors = []<Size... Less>(std::integer_sequence<Size, Less...>) {
    return std::array{&combine_rows<T, Less + 1>...};
  }(std::make_integer_sequence<Size, most_vectors>{});
  const Size n = product.b.columns;
  for (Size first = 0; first < n;) {
    const Size rest = divide_up(n - first, Lanes<T>::width);
    const Size vectors = divide_up(rest, divide_up(rest, most_vectors));
    const Size count = std::min(vectors * Lanes<T>::width, n - first);
    by_vectors[vectors - 1](product, first, count);
    first += count;
  }
}

/// A row times contiguous columns, one for each lane of the result.
template <class T>
[[gnu::flatten]] void dot_columns(const Product<T>& product) {
  using V = Lanes<T>;
  const Size depth = product.b.rows, stride = product.b.column_stride, n = product.b.columns;
  const T* x = product.a.data;
  const auto is_new = V::new_in_last(depth);
  for (Size next = 0; next < n; next += V::width) {
    // The last group of columns may overlap the one before it.
    const Size first = std::min(next, n - V::width);
    const T* columns = product.b.at(0, first);
    std::array<V, V::width> totals;
#pragma GCC unroll 16
    for (Size j = 0; j < V::width; ++j) {
      totals[j] = where(
          is_new, V::load(x + depth - V::width) * V::load(columns + j * stride + depth - V::width),
          0);
    }
    for (Size k = 0; k + V::width < depth; k += V::width) {
      const V factor = V::load(x + k);
#pragma GCC unroll 16
      for (Size j = 0; j < V::width; ++j)
        totals[j] = fma(factor, V::load(columns + j * stride + k), totals[j]);
    }
    V::sums(totals).store(product.result.data + first);
  }
}

}  // namespace

template <class T>
bool suits_row_kernel(const Product<T>& product) {
  const auto& [a, b, result, start] = product;
  const bool has_plain_start =
      start.data == nullptr || (start.column_stride == 1 && start.data != result.data);
  return a.rows == 1 && a.column_stride == 1 && has_plain_start && b.columns >= Lanes<T>::width &&
         (b.column_stride == 1 || (b.row_stride == 1 && b.rows >= Lanes<T>::width));
}

template <class T>
void multiply_row(const Product<T>& product) {
  product.b.column_stride == 1 ? combine_all_rows(product) : dot_columns(product);
  T* out = product.result.data;
  if (const T* bias = product.start.data)
    std::transform(out, out + product.b.columns, bias, out, std::plus{});
}

template bool suits_row_kernel(const Product<float>&);
template bool suits_row_kernel(const Product<double>&);
template void multiply_row(const Product<float>&);
template void multiply_row(const Product<double>&);

}  // namespace spool::kernels

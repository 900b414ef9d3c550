#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/kernels/simd/lanes.hpp>
#include <spool/tensor/kernels/sparse/products.hpp>

namespace spool::kernels {
namespace {

/// The rows of a dense matrix that a sparse one's columns name, which lie anywhere in memory.
template <class T>
struct NamedRows {
  const T* operator[](Size entry) const { return first + columns[entry] * width; }

  /// Asks for `Count` elements from `start` on, in the row of an entry that is soon to come.
  template <Size Count>
  void prefetch(Size entry, Size start) const {
    constexpr Size ahead = 16, in_line = 64 / sizeof(T);
    const T* row = (*this)[std::min(entry + ahead, count - 1)] + start;
    for (Size k = 0; k < Count; k += in_line) __builtin_prefetch(row + k);
  }

  const T* first;
  const Size* columns;
  Size width, count;
};

/// A long row of the sparse matrix is summed in runs of this many entries, which bounds its error.
constexpr Size longest_run = 256;

/// Adds the entries from `begin` to `end` into `Count` vectors of `out`, from `start` on.
template <Size Count, class T>
void add_vectors(const NamedRows<T>& x, const T* values, Size begin, Size end, Size start, T* out) {
  using L = Lanes<T>;
  std::array<L, Count> totals;
  totals.fill(0);
  for (Size entry = begin; entry < end; ++entry) {
    x.template prefetch<Count * L::width>(entry, start);
    const T* row = x[entry] + start;
    for (Size k = 0; k < Count; ++k)
      totals[k] = fma(L::all(values[entry]), L::load(row + k * L::width), totals[k]);
  }
  for (Size k = 0; k < Count; ++k) totals[k].store(out + start + k * L::width);
}

/// Writes the sum of some entries' shares to a row.
template <class T>
void sum_run(const NamedRows<T>& x, const T* values, Size begin, Size end, T* out) {
  using L = Lanes<T>;
  if (x.width == 1) {
    T total = 0;
    for (Size entry = begin; entry < end; ++entry) total += values[entry] * *x[entry];
    *out = total;
    return;
  }
  Size start = 0;
  for (; start + 4 * L::width <= x.width; start += 4 * L::width)
    add_vectors<4>(x, values, begin, end, start, out);
  for (; start + 2 * L::width <= x.width; start += 2 * L::width)
    add_vectors<2>(x, values, begin, end, start, out);
  for (; start + L::width <= x.width; start += L::width)
    add_vectors<1>(x, values, begin, end, start, out);
  if (start == x.width) return;
  L total = 0;
  for (Size entry = begin; entry < end; ++entry) {
    x.template prefetch<1>(entry, x.width - 1);
    total = fma(L::all(values[entry]), L::load_last(x[entry], x.width), total);
  }
  total.store_last(out, x.width);
}

template <class T>
[[gnu::noinline]] void sum_long_row(const NamedRows<T>& x, const T* values, Size begin, Size end,
                                    T* out) {
  if (end - begin <= longest_run) return sum_run(x, values, begin, end, out);
  const Scratch<T> second(x.width);
  sum_long_row(x, values, begin, (begin + end) / 2, out);
  sum_long_row(x, values, (begin + end) / 2, end, second.data());
  for (Size k = 0; k < x.width; ++k) out[k] += second[k];
}

template <class T>
T row_times_row(const T* left, const NamedRows<T>& right, Size entry) {
  using L = Lanes<T>;
  const T* row = right[entry];
  if (right.width == 1) return *left * *row;
  L total = 0;
  Size start = 0;
  for (; start + L::width <= right.width; start += L::width) {
    right.template prefetch<1>(entry, start);
    total = fma(L::load(left + start), L::load(row + start), total);
  }
  if (start < right.width) {
    right.template prefetch<1>(entry, right.width - 1);
    total = total + where(L::new_in_last(right.width),
                          L::load_last(left, right.width) * L::load_last(row, right.width), 0);
  }
  return total.sum();
}

}  // namespace

Tensor sparse_product(Size height, const Tensor& rows, const Tensor& columns, const Tensor& values,
                      const Tensor& x) {
  const Size width = x.size(1), count = values.numel();
  Tensor result = uninitialized({height, width}, x.dtype());
  if (result.numel() == 0) return result;
  const Size* row_of = elements<Size>(rows);
  with_float(x.dtype(), [&]<class T>(T) {
    const NamedRows<T> named{elements<T>(x), elements<Size>(columns), width, count};
    const T* factors = elements<T>(values);
    T* out = writable<T>(result);
    // Threads share the entries evenly, and each takes the rows that begin in its share.
    const auto row_from = [&](Size entry) {
      return entry == 0 ? 0 : entry > count ? height : row_of[entry - 1] + 1;
    };
    parallel_for(count + 1, width + 4, [&](Size first, Size last) {
      Size begin = std::lower_bound(row_of, row_of + count, row_from(first)) - row_of;
      for (Size row = row_from(first), end_row = row_from(last); row < end_row; ++row) {
        Size end = begin;
        while (end < count && row_of[end] == row) ++end;
        if (end - begin > longest_run) [[unlikely]] {
          sum_long_row(named, factors, begin, end, out + row * width);
        } else {
          sum_run(named, factors, begin, end, out + row * width);
        }
        begin = end;
      }
    });
  });
  return result;
}

Tensor sampled_product(const Tensor& rows, const Tensor& columns, const Tensor& left,
                       const Tensor& right) {
  const Size width = left.size(1), count = rows.numel();
  Tensor result = uninitialized({count}, left.dtype());
  const Size* row_of = elements<Size>(rows);
  with_float(left.dtype(), [&]<class T>(T) {
    const NamedRows<T> named{elements<T>(right), elements<Size>(columns), width, count};
    const T* lefts = elements<T>(left);
    T* out = writable<T>(result);
    parallel_for(count, width + 4, [&](Size begin, Size end) {
      for (Size entry = begin; entry < end; ++entry)
        out[entry] = row_times_row(lefts + row_of[entry] * width, named, entry);
    });
  });
  return result;
}

}  // namespace spool::kernels

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/indexing/indexing.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::kernels {
namespace {

std::span<const Size> values_of(const Tensor& packed_indices) {
  return {elements<Size>(packed_indices), static_cast<std::size_t>(packed_indices.numel())};
}

/// The indices as runs of consecutive ones, each a first and a count; or nothing if those are
/// short.
detail::pool::Vector<std::pair<Size, Size>> runs_in(std::span<const Size> indices) {
  detail::pool::Vector<std::pair<Size, Size>> runs;
  for (const Size index : indices) {
    if (runs.empty() || index != runs.back().first + runs.back().second)
      runs.emplace_back(index, 0);
    ++runs.back().second;
    if (8 * runs.size() > indices.size()) return {};
  }
  return runs;
}

/// Calls `visit(slice of the table, slice of the selection, length)` with element offsets.
void for_each_slice(const Shape& table, Size axis, const Tensor& indices, const auto& visit) {
  const AroundAxes around(table, axis);
  const Tensor positions = packed(indices);
  const std::span places = values_of(positions);
  // Looking for runs pays only if they are used again and again.
  const auto runs = around.outer >= 8 ? runs_in(places) : decltype(runs_in(places))();
  if (!runs.empty()) {
    for (Size outer = 0, selection = 0; outer < around.outer; ++outer) {
      for (const auto& [first, count] : runs) {
        visit((outer * around.size + first) * around.inner, selection, count * around.inner);
        selection += count * around.inner;
      }
    }
    return;
  }
  with_short_length(around.inner, [=](auto length) {
    for (Size outer = 0, selection = 0; outer < around.outer; ++outer) {
      for (const Size index : places) {
        visit((outer * around.size + index) * length, selection, length);
        selection += length;
      }
    }
  });
}

/// A loop, since a call of `memcpy` would take longer than most slices do.
template <class T>
void copy_slice(const T* __restrict from, auto length, T* __restrict to) {
  constexpr Size piece = 32 / sizeof(T);
  if (length < piece) {
    for (Size i = 0; i < length; ++i) to[i] = from[i];
  } else if (length > 16 * piece) {
    std::copy_n(from, Size{length}, to);
  } else {
    for_each_group(length, piece, [=](Size first) { std::memcpy(to + first, from + first, 32); });
  }
}

/// Calls `visit(offset in the table, row-major position in indices)`. Threads get different
/// positions of the first axis, so unless that is the indexed one they never meet in the table.
void for_each_element(const Tensor& table, Size axis, const Tensor& indices, const auto& visit) {
  if (indices.numel() == 0) return;
  if (indices.rank() == 0) return visit(0, 0);
  const Tensor positions = packed(indices);
  const Shape& shape = indices.shape();
  Strides strides = strides_of(table);
  const Size index_stride = std::exchange(strides[axis], 0);
  const Size width = shape[-1], step = strides[-1];
  const Size height = shape.size() < 2 ? 1 : shape[-2],
             row_step = shape.size() < 2 ? 0 : strides[-2];
  const Size tasks = axis == 0 ? 1 : shape[0];
  const Size rows_per_task = indices.numel() / width / tasks;
  parallel_for(tasks, 4 * rows_per_task * width, [&](Size begin, Size end) {
    with_short_length(width, [=, index = elements<Size>(positions), &shape, &strides](auto length) {
      for (Size row = begin * rows_per_task, last = end * rows_per_task; row < last;) {
        Size start = offset_of(row, shape, strides, shape.size() - 1);
        for (const Size stop = std::min(last, (row / height + 1) * height); row < stop;
             ++row, start += row_step) {
          for (Size i = 0; i < length; ++i)
            visit(start + i * step + index[row * length + i] * index_stride, row * length + i);
        }
      }
    });
  });
}

/// Calls `add(totals, values)` on `target` or, where f32 would lose digits because an index comes
/// up very often, on a copy in f64.
void add_precisely(const Tensor& target, Size axis, const Tensor& indices, const Tensor& source,
                   Size most_terms, const auto& add) {
  constexpr Size longest_sum = 512;
  bool is_long = false;
  if (target.dtype() == DType::f32 && most_terms > longest_sum) {
    const Tensor positions = packed(indices);
    // Indices that share a counter can only make a sum seem longer.
    detail::pool::Vector<std::uint16_t> counts(std::min(target.size(axis), indices.numel()));
    for (const Size index : values_of(positions))
      is_long |=
          ++counts[index < std::ssize(counts) ? index : index % std::ssize(counts)] > longest_sum;
  }
  const Tensor values = packed(source);
  if (!is_long) {
    return with_number(target.dtype(),
                       [&]<class T>(T) { add(writable<T>(target), elements<T>(values)); });
  }
  const Tensor totals = converted(target, DType::f64);
  add(writable<double>(totals), elements<float>(values));
  copy_into(target, totals);
}

/// `take` from a table that would cost more to pack than the result does to fill.
template <class T>
void take_strided(const Tensor& x, Size axis, const Tensor& indices, T* out) {
  const AroundAxes around(x.shape(), axis);
  const Strides strides = strides_of(x);
  const Tensor positions = packed(indices);
  const Scratch<Size> within(around.inner);
  for (Size i = 0; i < around.inner; ++i) within[i] = offset_of(i, x.shape(), strides, x.rank());
  for (Size outer = 0; outer < around.outer; ++outer) {
    const T* table = elements<T>(x) + offset_of(outer, x.shape(), strides, axis);
    for (const Size index : values_of(positions)) {
      for (Size i = 0; i < around.inner; ++i) *out++ = table[index * strides[axis] + within[i]];
    }
  }
}

}  // namespace

void check_range(std::string_view op, std::string_view what, const Tensor& indices, Size size) {
  const Tensor positions = packed(indices);
  // Either term is negative for an index outside. The first pass has no branch, so it is
  // vectorised.
  std::uint64_t signs = 0;
  for (const Size index : values_of(positions))
    signs |= std::uint64_t(index) | (std::uint64_t(size) - 1 - std::uint64_t(index));
  if (signs >> 63 == 0) return;
  for (const Size index : values_of(positions)) {
    if (index < 0 || index >= size)
      detail::fail("{}: the {} {} is outside [0, {})", op, what, index, size);
  }
}

Tensor take(const Tensor& x, Size axis, const Tensor& indices) {
  Tensor result = uninitialized(detail::spliced(x.shape(), axis, indices.shape()), x.dtype());
  if (result.numel() == 0) return result;
  with_element(x.dtype(), [&]<class T>(T) {
    if (!array_of(x).contiguous && 2 * result.numel() < x.numel())
      return take_strided(x, axis, indices, writable<T>(result));
    const Tensor table = packed(x);
    for_each_slice(
        x.shape(), axis, indices,
        [in = elements<T>(table), out = writable<T>(result)](Size from, Size to, auto length) {
          copy_slice(in + from, length, out + to);
        });
  });
  return result;
}

void add_at(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) {
  add_precisely(target, axis, indices, source, indices.numel(), [&](auto* out, const auto* in) {
    for_each_slice(target.shape(), axis, indices, [=](Size to, Size from, auto length) {
      for (Size i = 0; i < length; ++i) out[to + i] += in[from + i];
    });
  });
}

void put_rows(Tensor& target, const Tensor& indices, const Tensor& source) {
  const Tensor rows = packed(source);
  with_element(target.dtype(), [&]<class T>(T) {
    for_each_slice(
        target.shape(), 0, indices,
        [in = elements<T>(rows), out = writable<T>(target)](Size to, Size from, auto length) {
          copy_slice(in + from, length, out + to);
        });
  });
}

void raise_rows(Tensor& target, const Tensor& indices, const Tensor& source) {
  const Tensor rows = packed(source);
  with_number(target.dtype(), [&]<class T>(T) {
    for_each_slice(
        target.shape(), 0, indices,
        [in = elements<T>(rows), out = writable<T>(target)](Size to, Size from, auto length) {
          for (Size i = 0; i < length; ++i) {
            const T top = out[to + i], value = in[from + i];
            out[to + i] = std::isnan(value) ? value : std::max(top, value);
          }
        });
  });
}

Tensor gather_elements(const Tensor& x, Size axis, const Tensor& indices) {
  Tensor result = uninitialized(indices.shape(), x.dtype());
  with_element(x.dtype(), [&]<class T>(T) {
    for_each_element(x, axis, indices,
                     [in = elements<T>(x), out = writable<T>(result)](Size from, Size to) {
                       out[to] = in[from];
                     });
  });
  return result;
}

void scatter_add_elements(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) {
  const Size most_terms = indices.numel() == 0 || indices.rank() == 0 ? 1 : indices.size(axis);
  add_precisely(target, axis, indices, source, most_terms, [&](auto* out, const auto* in) {
    for_each_element(target, axis, indices, [=](Size to, Size from) { out[to] += in[from]; });
  });
}

void put_elements(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) {
  const Tensor values = packed(source);
  with_element(target.dtype(), [&]<class T>(T) {
    for_each_element(target, axis, indices,
                     [in = elements<T>(values), out = writable<T>(target)](Size to, Size from) {
                       out[to] = in[from];
                     });
  });
}

Tensor reversed(const Tensor& x, Size axis) {
  const Tensor table = packed(x);
  const AroundAxes around(x.shape(), axis);
  Tensor result = uninitialized(x.shape(), x.dtype());
  with_element(x.dtype(), [&]<class T>(T) {
    with_short_length(around.inner, [&, size = around.size](auto length) {
      for (Size outer = 0; outer < around.outer; ++outer) {
        const T* __restrict in = elements<T>(table) + outer * size * length;
        T* __restrict out = writable<T>(result) + outer * size * length;
        for (Size i = 0; i < size; ++i)
          copy_slice(in + (size - 1 - i) * length, length, out + i * length);
      }
    });
  });
  return result;
}

Tensor repeated_positions(const Tensor& counts) {
  const Tensor numbers = packed(counts);
  if (counts.dtype() == DType::boolean) {
    const std::span flags(elements<std::uint8_t>(numbers), numbers.numel());
    Tensor result =
        uninitialized({std::accumulate(flags.begin(), flags.end(), Size{0})}, DType::i64);
    // Each position is written, and then kept or not, since a branch would often be mispredicted.
    Size* out = writable<Size>(result);
    for (Size position = 0, *const end = out + result.numel(); out != end; out += flags[position++])
      *out = position;
    return result;
  }
  const std::span each = values_of(numbers);
  Size total = 0;
  for (const Size count : each) {
    if (count < 0 || __builtin_add_overflow(total, count, &total))
      detail::fail("repeat_interleave: cannot repeat an element {} times", count);
  }
  Tensor result = uninitialized({total}, DType::i64);
  Size* out = writable<Size>(result);
  for (Size position = 0; const Size count : each) out = std::fill_n(out, count, position++);
  return result;
}

}  // namespace spool::kernels

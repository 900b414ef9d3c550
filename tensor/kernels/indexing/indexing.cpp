#include <algorithm>
#include <cmath>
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

/// Calls `visit(slice of the table, slice of the selection, length)` with element offsets.
void for_each_slice(const Shape& table, Size axis, const Tensor& indices, const auto& visit) {
  const AroundAxes around(table, axis);
  const Tensor positions = packed(indices);
  const auto run = [&, places = values_of(positions)](auto length) {
    for (Size outer = 0, selection = 0; outer < around.outer; ++outer) {
      for (const Size index : places) {
        visit((outer * around.size + index) * length, selection, length);
        selection += length;
      }
    }
  };
  // Known to be single elements, they need no loop, and no call to copy them.
  around.inner == 1 ? run(std::integral_constant<Size, 1>()) : run(around.inner);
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
  const Size tasks = axis == 0 ? 1 : shape[0];
  const Size rows_per_task = indices.numel() / width / tasks;
  parallel_for(tasks, 4 * rows_per_task * width, [&](Size begin, Size end) {
    const Size* index = elements<Size>(positions);
    for (Size row = begin * rows_per_task; row < end * rows_per_task; ++row) {
      const Size start = offset_of(row, shape, strides, shape.size() - 1);
      for (Size i = 0; i < width; ++i) {
        visit(start + i * step + index[row * width + i] * index_stride, row * width + i);
      }
    }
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
    detail::pool::Vector<Size> counts(std::min(target.size(axis), indices.numel()));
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
        [in = elements<T>(table), out = writable<T>(result)](Size from, Size to, Size length) {
          std::copy_n(in + from, length, out + to);
        });
  });
  return result;
}

void add_at(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) {
  add_precisely(target, axis, indices, source, indices.numel(), [&](auto* out, const auto* in) {
    for_each_slice(target.shape(), axis, indices, [=](Size to, Size from, Size length) {
      for (Size i = 0; i < length; ++i) out[to + i] += in[from + i];
    });
  });
}

void put_rows(Tensor& target, const Tensor& indices, const Tensor& source) {
  const Tensor rows = packed(source);
  with_element(target.dtype(), [&]<class T>(T) {
    for_each_slice(
        target.shape(), 0, indices,
        [in = elements<T>(rows), out = writable<T>(target)](Size to, Size from, Size length) {
          std::copy_n(in + from, length, out + to);
        });
  });
}

void raise_rows(Tensor& target, const Tensor& indices, const Tensor& source) {
  const Tensor rows = packed(source);
  with_number(target.dtype(), [&]<class T>(T) {
    for_each_slice(
        target.shape(), 0, indices,
        [in = elements<T>(rows), out = writable<T>(target)](Size to, Size from, Size length) {
          for (Size i = 0; i < length; ++i) {
            const T top = out[to + i], value = in[from + i];
            out[to + i] = ((value > top) | std::isnan(value)) ? value : top;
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

Tensor repeated_positions(const Tensor& counts) {
  const Tensor numbers = packed(counts);
  const auto repeat = [&]<class T>(T) {
    const std::span each(elements<T>(numbers), numbers.numel());
    Size total = 0;
    for (const Size count : each) {
      if (count < 0 || __builtin_add_overflow(total, count, &total))
        detail::fail("repeat_interleave: cannot repeat an element {} times", count);
    }
    Tensor result = uninitialized({total}, DType::i64);
    Size* out = writable<Size>(result);
    for (Size position = 0; const Size count : each) out = std::fill_n(out, count, position++);
    return result;
  };
  return counts.dtype() == DType::boolean ? repeat(bool{}) : repeat(Size{});
}

}  // namespace spool::kernels

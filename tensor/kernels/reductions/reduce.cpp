#include <algorithm>
#include <cmath>
#include <numeric>

#include <spool/tensor/kernels/lines.hpp>
#include <spool/tensor/kernels/matrix.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/kernels/reductions/reduce.hpp>
#include <spool/tensor/kernels/simd/folds.hpp>
#include <spool/tensor/kernels/simd/lane_functions.hpp>
#include <spool/tensor/kernels/simd/short_rows.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::kernels {
namespace {

template <class T>
using Limits = std::numeric_limits<T>;

struct Sum : std::plus<> {
  template <class T>
  static constexpr T identity = 0;
};

template <bool Largest>
struct Extreme {
  template <class T>
  static constexpr T identity =
      Limits<T>::has_infinity ? (Largest ? -Limits<T>::infinity() : Limits<T>::infinity())
                              : (Largest ? Limits<T>::lowest() : Limits<T>::max());

  template <class T>
  Lanes<T> operator()(Lanes<T> a, Lanes<T> b) const {
    return Largest ? maximum(a, b) : minimum(a, b);
  }
  Size operator()(Size a, Size b) const { return Largest ? std::max(a, b) : std::min(a, b); }
};

void with_reducer(Reducer reducer, const auto& body) {
  switch (reducer) {
    case Reducer::sum: return body(Sum{});
    case Reducer::maximum: return body(Extreme<true>{});
    case Reducer::minimum: return body(Extreme<false>{});
  }
}

template <class Combine, class T>
T reduce_row(Combine combine, const T* row, Size count) {
  constexpr T identity = Combine::template identity<T>;
  const auto itself = [](auto x) { return x; };
  if constexpr (std::integral<T>) {
    return std::accumulate(row, row + count, identity, combine);
  } else if constexpr (std::same_as<Combine, Sum>) {
    return static_cast<T>(sum_row(itself, count, row));
  } else {
    return fold_row(combine, identity, itself, count, row).fold(combine);
  }
}

/// At least a vector's width of contiguous rows of a few vectors, each into one lane of the result.
template <class Combine, class T>
[[gnu::flatten]] void reduce_rows_in_lanes(Combine combine, const T* rows, Size count, Size length,
                                           T* out) {
  using V = Lanes<T>;
  static constexpr T identity = Combine::template identity<T>;
  if (length < V::width) {
    return with_constant_below<V::width>(length, [=](auto fixed) {
      for_each_group(count, V::width, [=](Size first) {
        fold_short_rows<decltype(fixed)::value>(combine, identity, rows + first * fixed)
            .store(out + first);
      });
    });
  }
  const auto is_new = V::new_in_last(length);
  for_each_group(count, V::width, [&](Size first) {
    const T* group = rows + first * length;
    std::array<V, V::width> totals;
#pragma GCC unroll 16
    for (Size j = 0; j < V::width; ++j)
      totals[j] = where(is_new, V::load(group + (j + 1) * length - V::width), V::all(identity));
    for (Size i = 0; i + V::width < length; i += V::width) {
#pragma GCC unroll 16
      for (Size j = 0; j < V::width; ++j)
        totals[j] = combine(totals[j], V::load(group + j * length + i));
    }
    V::fold_runs(combine, totals).store(out + first);
  });
}

template <class Combine, class T>
void reduce_rows(Combine combine, const T* rows, Size count, Size length, T* out) {
  if constexpr (std::floating_point<T>) {
    if (length <= 128 && count >= Lanes<T>::width)
      return reduce_rows_in_lanes(combine, rows, count, length, out);
  }
  for (Size row = 0; row < count; ++row)
    out[row] = reduce_row(combine, rows + row * length, length);
}

/// Combines a few rows, element by element.
template <class Combine, class T>
[[gnu::flatten]] void combine_rows(Combine combine, const Matrix<const T> rows, T* out) {
  if constexpr (std::integral<T>) {
    std::copy_n(rows.data, rows.columns, out);
    for (Size row = 1; row < rows.rows; ++row)
      std::transform(out, out + rows.columns, rows.at(row, 0), out, combine);
  } else {
    using V = Lanes<T>;
    const V identity = V::all(Combine::template identity<T>);
    const auto for_each_row = [&](const auto& body) {
      for (Size row = 0; row < rows.rows; ++row) body(rows.data + row * rows.row_stride);
    };
    Size done = 0;
    for (; done + 4 * V::width <= rows.columns; done += 4 * V::width) {
      std::array totals{identity, identity, identity, identity};
      for_each_row([&](const T* row) {
        for (Size k = 0; k < 4; ++k)
          totals[k] = combine(totals[k], V::load(row + done + k * V::width));
      });
      for (Size k = 0; k < 4; ++k) totals[k].store(out + done + k * V::width);
    }
    while (done < rows.columns) {
      done = std::min(done + V::width, rows.columns);
      V total = identity;
      for_each_row([&](const T* row) { total = combine(total, V::load_last(row, done)); });
      total.store_last(out, done);
    }
  }
}

/// Combines any number of rows. Halving keeps the rounding error logarithmic.
template <class Combine, class T>
void reduce_columns(Combine combine, const Matrix<const T>& rows, T* out) {
  constexpr Size few = 64;
  const Size count = rows.rows, width = rows.columns;
  if (count <= few) return combine_rows(combine, rows, out);
  // Under four vectors, each addition would wait for the one before.
  constexpr Size long_row = std::max<Size>(short_row, 4 * vector_bytes / sizeof(T));
  if (width < long_row && rows.row_stride == width && count >= 4 * few) {
    // Short rows are read some at a time as long ones. The last few join their combination.
    const Size some = width < short_row ? few : few / 4, rest = count % some;
    const Scratch<T> partial((some + rest) * width);
    reduce_columns<Combine, T>(combine, {rows.data, count / some, some * width, some * width},
                               partial.data());
    std::copy_n(rows.at(count - rest, 0), rest * width, &partial[some * width]);
    return combine_rows<Combine, T>(combine, {partial.data(), some + rest, width, width}, out);
  }
  const Scratch<T> halves(2 * width);
  reduce_columns(combine, rows.row_range(0, count / 2), halves.data());
  reduce_columns(combine, rows.row_range(count / 2, count - count / 2), &halves[width]);
  combine_rows<Combine, T>(combine, {halves.data(), 2, width, width}, out);
}

template <class Combine, class T>
void reduce_middle(Combine combine, const T* in, const AroundAxes& axes, T* out) {
  if (axes.size == 0) {
    std::fill_n(out, axes.outer * axes.inner, Combine::template identity<T>);
    return;
  }
  constexpr Size strip = 256;
  const Size strips = divide_up(axes.inner, strip);
  parallel_for(
      axes.outer * strips, axes.size * std::min(strip, axes.inner), [&](Size begin, Size end) {
        if (axes.inner == 1)
          return reduce_rows(combine, in + begin * axes.size, end - begin, axes.size, out + begin);
        for (Size task = begin; task < end; ++task) {
          const Size outer = task / strips;
          const Size first = task % strips * strip;
          const Matrix<const T> rows{in + outer * axes.size * axes.inner + first, axes.size,
                                     std::min(strip, axes.inner - first), axes.inner};
          reduce_columns(combine, rows, out + outer * axes.inner + first);
        }
      });
}

template <class T>
void sum_along_middle(const T* in, const AroundAxes& axes, T* out) {
  using Wide = std::conditional_t<std::integral<T>, Size, double>;
  scan_lines(
      axes, [](Size) { return Wide{0}; },
      [=](Wide& total, Size at, Size) { out[at] = static_cast<T>(total += in[at]); }, no_finish);
}

/// Converts a piece at a time to i64, which takes eight times the memory. The axes are kept.
Tensor reduce_booleans(Reducer reducer, const Tensor& x, AxisSet axes) {
  const Shape kept = detail::collapsed(x.shape(), axes);
  if (reducer == Reducer::sum && kept.numel() == 1 && array_of(x).contiguous) {
    const auto* flags = elements<std::uint8_t>(x);
    return filled(kept, std::accumulate(flags, flags + x.numel(), Size{0}), DType::i64);
  }
  if (x.numel() <= Size{1} << 16) return reduce(reducer, converted(x, DType::i64), axes, kept);
  const Size axis = std::ranges::max_element(x.shape()) - x.shape().begin();
  const Size half = x.size(axis) / 2;
  const std::array halves{
      reduce_booleans(reducer, sliced(x, {axis, 0, half}), axes),
      reduce_booleans(reducer, sliced(x, {axis, half, x.size(axis) - half}), axes)};
  if (!axes[axis]) return joined(halves, axis, kept);
  Shape both = kept;
  both[axis] = 2;
  return reduce(reducer, joined(halves, axis, both), AxisSet().set(axis), kept);
}

}  // namespace

void reduce_dense(Reducer reducer, DType dtype, const std::byte* in, const AroundAxes& axes,
                  std::byte* out) {
  with_number(dtype, [&]<class T>(T) {
    with_reducer(reducer, [&](auto combine) {
      reduce_middle(combine, reinterpret_cast<const T*>(in), axes, reinterpret_cast<T*>(out));
    });
  });
}

Tensor reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape) {
  if (x.dtype() == DType::boolean) return reshaped(reduce_booleans(reducer, x, axes), shape);
  if (axes.none()) return reshaped(x, shape);
  if (!is_row_major(array_of(x))) {
    const Axes order = memory_order(x);
    AxisSet moved;
    Shape kept = order;
    for (Size axis = 0; axis < order.size(); ++axis) {
      moved[axis] = axes[order[axis]];
      kept[axis] = moved[axis] ? 1 : x.size(order[axis]);
    }
    const Tensor result = reduce(reducer, permuted(x, order), moved, kept);
    return reshaped(packed(permuted(result, inverse_of(order))), shape);
  }
  // Each pass removes the last run of neighbouring axes.
  Shape remaining = x.shape();
  Tensor in = packed(x);
  while (axes.any()) {
    const Size last = static_cast<Size>(std::bit_width(axes.to_ulong())) - 1;
    Size first = last;
    while (first > 0 && axes[first - 1]) --first;
    const AroundAxes around(remaining, first, last);
    for (Size axis = first; axis <= last; ++axis) {
      axes.reset(axis);
      remaining[axis] = 1;
    }
    Tensor out = uninitialized(axes.any() ? remaining : shape, x.dtype());
    reduce_dense(reducer, x.dtype(), array_of(in).data, around, array_of(out).data);
    in = std::move(out);
  }
  return in;
}

Tensor summed_to(const Tensor& x, const Shape& shape) {
  return reduce(Reducer::sum, x, detail::broadcast_axes(shape, x.shape()), shape);
}

Tensor running_sums(const Tensor& x, Size axis) {
  const Tensor in = packed(x);
  Tensor out = uninitialized(x.shape(), x.dtype());
  with_number(x.dtype(), [&]<class T>(T) {
    sum_along_middle(elements<T>(in), AroundAxes(x.shape(), axis), writable<T>(out));
  });
  return out;
}

double sum_of_squares(const Tensor& x) {
  const Tensor in = packed(x);
  const double total = with_float(x.dtype(), [&]<class T>(T) {
    return sum_row([](auto value) { return value * value; }, in.numel(), elements<T>(in));
  });
  const bool out_of_range = x.dtype() == DType::f32 && (std::isinf(total) || total < 1e-25);
  return out_of_range ? sum_of_squares(converted(in, DType::f64)) : total;
}

bool is_finite(const Tensor& x, double least) {
  if (!is_floating(x.dtype()) || x.numel() == 0) return true;
  const Tensor in = packed(x);
  return with_float(x.dtype(), [&]<class T>(T) {
    const auto is_outside = [least](Lanes<T> value) {
      return where((abs(value) >= least) & (abs(value) < 1 / least), Lanes<T>(0), 1);
    };
    return sum_row(is_outside, in.numel(), elements<T>(in)) == 0;
  });
}

Size find_nan(const Tensor& x) {
  if (!is_floating(x.dtype())) return -1;
  const Tensor in = packed(converted(x, detail::widened(x.dtype())));
  return with_float(in.dtype(), [&]<class T>(T) {
    const std::span values(elements<T>(in), in.numel());
    const auto found = std::ranges::find_if(values, [](T value) { return std::isnan(value); });
    return found == values.end() ? Size{-1} : found - values.begin();
  });
}

}  // namespace spool::kernels

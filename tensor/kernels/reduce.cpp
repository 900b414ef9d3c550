#include <algorithm>
#include <cmath>
#include <numeric>

#include <spool/tensor/kernels/copy.hpp>
#include <spool/tensor/kernels/folds.hpp>
#include <spool/tensor/kernels/map.hpp>
#include <spool/tensor/kernels/reduce.hpp>
#include <spool/tensor/kernels/views.hpp>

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
  template <class T>
  T operator()(T a, T b) const {
    return (Largest ? a > b : a < b) || std::isnan(a) ? a : b;
  }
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

/// Combines `count` rows that lie `stride` apart. Halving keeps the rounding error logarithmic.
template <class Combine, class T>
void reduce_columns(Combine combine, const T* rows, Size count, Size stride, Size width, T* out) {
  const auto absorb = [&](const T* row) {
    if constexpr (std::integral<T>) {
      std::transform(out, out + width, row, out, combine);
    } else {
      map_row(combine, width, std::array{out}, out, row);
    }
  };
  if (count > 64) {
    const Scratch<T> rest(width);
    reduce_columns(combine, rows, count / 2, stride, width, out);
    reduce_columns(combine, rows + count / 2 * stride, count - count / 2, stride, width,
                   rest.data());
    return absorb(rest.data());
  }
  Size done = 0;
  if constexpr (std::floating_point<T>) {
    using V = Lanes<T>;
    for (; done + 4 * V::width <= width; done += 4 * V::width) {
      std::array<V, 4> totals;
      totals.fill(V::all(Combine::template identity<T>));
      for (const T* row = rows + done; row < rows + count * stride; row += stride) {
        for (Size k = 0; k < 4; ++k) totals[k] = combine(totals[k], V::load(row + k * V::width));
      }
      for (Size k = 0; k < 4; ++k) totals[k].store(out + done + k * V::width);
    }
  }
  std::copy(rows + done, rows + width, out + done);
  for (Size row = 1; row < count && done < width; ++row) {
    for (Size i = done; i < width; ++i) out[i] = combine(out[i], rows[row * stride + i]);
  }
}

template <class Combine, class T>
void reduce_middle(Combine combine, const T* in, const AroundAxes& axes, T* out) {
  if (axes.size == 0) {
    std::fill_n(out, axes.outer * axes.inner, Combine::template identity<T>);
    return;
  }
  constexpr Size strip = 256;
  const Size strips = divide_up(axes.inner, strip);
  parallel_for(axes.outer * strips, axes.size * std::min(strip, axes.inner),
               [&](Size begin, Size end) {
                 if (axes.inner == 1) {
                   for (Size row = begin; row < end; ++row)
                     out[row] = reduce_row(combine, in + row * axes.size, axes.size);
                   return;
                 }
                 for (Size task = begin; task < end; ++task) {
                   const Size outer = task / strips;
                   const Size first = task % strips * strip;
                   reduce_columns(combine, in + outer * axes.size * axes.inner + first, axes.size,
                                  axes.inner, std::min(strip, axes.inner - first),
                                  out + outer * axes.inner + first);
                 }
               });
}

template <class T>
void sum_along_middle(const T* in, const AroundAxes& axes, T* out) {
  using Wide = std::conditional_t<std::integral<T>, Size, double>;
  const Scratch<Wide> totals(axes.inner);
  for (Size outer = 0; outer < axes.outer; ++outer) {
    std::fill_n(totals.data(), axes.inner, Wide{0});
    for (Size step = 0; step < axes.size; ++step) {
      for (Size i = 0; i < axes.inner; ++i) {
        totals[i] += *in++;
        *out++ = static_cast<T>(totals[i]);
      }
    }
  }
}

}  // namespace

Tensor reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape) {
  if (axes.none()) return reshaped(x, shape);
  // Each pass removes the last run of neighbouring axes.
  Shape remaining = x.shape();
  Tensor in = packed(x);
  while (axes.any()) {
    const Size last = std::bit_width(axes.to_ulong()) - 1;
    Size first = last;
    while (first > 0 && axes[first - 1]) --first;
    const AroundAxes around(remaining, first, last);
    for (Size axis = first; axis <= last; ++axis) {
      axes.reset(axis);
      remaining[axis] = 1;
    }
    Tensor out = uninitialized(axes.any() ? remaining : shape, x.dtype());
    with_number(x.dtype(), [&]<class T>(T) {
      with_reducer(reducer, [&](auto combine) {
        reduce_middle(combine, elements<T>(in), around, writable<T>(out));
      });
    });
    in = std::move(out);
  }
  return in;
}

Tensor summed_to(const Tensor& x, const Shape& shape) {
  const Size added = x.rank() - shape.size();
  AxisSet axes;
  for (Size axis = 0; axis < x.rank(); ++axis) {
    axes[axis] = x.size(axis) != (axis < added ? 1 : shape[axis - added]);
  }
  return reduce(Reducer::sum, x, axes, shape);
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

Size find_nan(const Tensor& x) {
  if (!is_floating(x.dtype())) return -1;
  const Tensor in = packed(x);
  return with_float(x.dtype(), [&]<class T>(T) {
    const std::span values(elements<T>(in), in.numel());
    const auto found = std::ranges::find_if(values, [](T value) { return std::isnan(value); });
    return found == values.end() ? Size{-1} : found - values.begin();
  });
}

}  // namespace spool::kernels

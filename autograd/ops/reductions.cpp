#include <algorithm>
#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/kernels/map.hpp>
#include <spool/tensor/kernels/views.hpp>

namespace spool {

using detail::as_floating;
using detail::as_number;
using kernels::Reducer;

namespace {

/// The shapes of one reduction.
struct Reduced {
  Reduced(std::string_view op, const Tensor& x, const Axes& given, bool keepdim)
      : axes(detail::checked_axes(op, given, x)), kept(x.shape()) {
    for (Size axis = 0; axis < x.rank(); ++axis) {
      if (axes[axis]) count *= std::exchange(kept[axis], 1);
      if (!axes[axis] || keepdim) result.push_back(kept[axis]);
    }
  }

  kernels::AxisSet axes;
  /// With the reduced axes as size 1.
  Shape kept;
  Shape result;
  Size count = 1;
};

Tensor extreme(const OpName& op, Reducer reducer, const Tensor& input, const Axes& axes,
               const ReduceOptions& options) {
  const Tensor x = as_number(input);
  const Reduced reduced(op.text, x, axes, options.keepdim);
  if (reduced.count == 0)
    detail::fail("{}: the reduced axes of {} have no elements", op.text, x.shape());
  const Tensor value = kernels::reduce(reducer, x, reduced.axes, reduced.result);
  const auto backward = [x, axes, best = kernels::reshaped(value, reduced.kept)](const Tensor& dy) {
    const Tensor winners = to(x == best, x.dtype());
    return winners * (reshape(dy, best.shape()) / sum(winners, axes, {.keepdim = true}));
  };
  return to(record(op, value, wrt(x, backward)), detail::widened(input.dtype()));
}

/// A square root whose gradient at zero is zero.
Tensor safe_root(const OpName& op, const Tensor& x) {
  return record(op, kernels::map([](auto value) { return sqrt(value); }, x),
                wrt(x, [](const Tensor& dy, const Tensor& y) {
                  return where(y == 0, 0, dy / where(y == 0, 1, y + y));
                }));
}

/// Partial products may leave f32's range, and then come back into it.
Tensor in_double(const Tensor& x, const auto& products) {
  return detail::widened(x.dtype()) == DType::f32 ? to(products(to(x, DType::f64)), DType::f32)
                                                  : products(as_number(x));
}

/// A tree of products needs no division, so every derivative is exact at zeros too.
Tensor tree_product(Tensor x, kernels::AxisSet axes) {
  for (Size axis = 0; axis < x.rank(); ++axis) {
    while (axes[axis] && x.size(axis) > 1) {
      const Size half = x.size(axis) / 2;
      const Tensor pairs = slice(x, axis, 0, half) * slice(x, axis, half, 2 * half);
      x = 2 * half == x.size(axis) ? pairs : cat({pairs, slice(x, axis, -1)}, axis);
    }
  }
  return x;
}

/// Each round doubles how far back every product reaches, and none divides.
Tensor running_products(Tensor x, Size axis) {
  for (Size reach = 1; x.rank() > 0 && reach < x.size(axis); reach *= 2) {
    x = cat({slice(x, axis, 0, reach), slice(x, axis, reach) * slice(x, axis, 0, -reach)}, axis);
  }
  return x;
}

/// For each vector, a power of two against which its squares stay in range: nearly always 1.
Tensor unit_for_squares(const Tensor& x, const Reduced& reduced) {
  const double edge = x.dtype() == DType::f32 ? 0x1p45 : 0x1p400;
  const auto unit = [edge](auto top) {
    return where(top > edge, edge * edge,
                 where((top > 0) & (top < 1 / edge), 1 / (edge * edge), 1));
  };
  const Tensor sizes = kernels::map([](auto value) { return abs(value); }, x);
  return kernels::map(unit, kernels::reduce(Reducer::maximum, sizes, reduced.axes, reduced.kept));
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const Reduced reduced("sum", x, axes, options.keepdim);
  return record("sum", kernels::reduce(Reducer::sum, as_number(x), reduced.axes, reduced.result),
                wrt(x, [kept = reduced.kept, shape = x.shape()](const Tensor& dy) {
                  return broadcast_to(reshape(dy, kept), shape);
                }));
}

Tensor mean(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const Size count = Reduced("mean", x, axes, false).count;
  return sum(as_floating(x), axes, options) / count;
}

Tensor prod(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const Reduced reduced("prod", x, axes, options.keepdim);
  if (reduced.count == 0) return sum(x, axes, options) + 1;
  return reshape(in_double(x, [&](const Tensor& wide) { return tree_product(wide, reduced.axes); }),
                 reduced.result);
}

Tensor amax(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return extreme("amax", Reducer::maximum, x, axes, options);
}

Tensor amin(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return extreme("amin", Reducer::minimum, x, axes, options);
}

Tensor logsumexp(const Tensor& input, const Axes& axes, const ReduceOptions& options) {
  const Tensor x = as_floating(input);
  const Reduced reduced("logsumexp", x, axes, options.keepdim);
  const Tensor shift =
      kernels::map([](auto top) { return where(abs(top) == HUGE_VAL, 0, top); },
                   kernels::reduce(Reducer::maximum, x, reduced.axes, reduced.kept));
  const Tensor total = kernels::reduce(
      Reducer::sum, kernels::map([](auto a, auto b) { return exp(a - b); }, x, shift), reduced.axes,
      reduced.kept);
  const Tensor value = kernels::map([](auto a, auto b) { return log(a) + b; }, total, shift);
  return record("logsumexp", kernels::reshaped(value, reduced.result),
                wrt(x, [x, shift, axes](const Tensor& dy) {
                  const Tensor weights = exp(x - shift);
                  const Tensor whole = sum(weights, axes, {.keepdim = true});
                  return weights * (reshape(dy, shift.shape()) / where(whole == 0, 1, whole));
                }));
}

Tensor var(const Tensor& input, const Axes& axes, const VarianceOptions& options) {
  const Tensor x = as_floating(input);
  const auto count = static_cast<double>(Reduced("var", x, axes, false).count);
  // The second subtraction removes the rounding error of the first mean.
  Tensor centered = x - mean(x, axes, {.keepdim = true});
  centered -= mean(centered, axes, {.keepdim = true});
  return sum(square(centered), axes, {options.keepdim}) / std::max(count - options.correction, 0.0);
}

Tensor stddev(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  detail::checked_axes("stddev", axes, x);
  return safe_root("stddev", var(x, axes, options));
}

Tensor vector_norm(const Tensor& input, double order, const Axes& axes,
                   const ReduceOptions& options) {
  const Tensor x = as_floating(input);
  const Reduced reduced("vector_norm", x, axes, options.keepdim);
  if (std::isnan(order)) detail::fail("vector_norm: the order is NaN");
  if (order == 2) {
    const Tensor unit = unit_for_squares(x, reduced);
    return safe_root("vector_norm", sum(square(x / unit), axes, options)) *
           reshape(unit, reduced.result);
  }
  if (order == 1 || (reduced.count == 0 && order > 0)) return sum(abs(x), axes, options);
  if (order == 0) return sum(abs(sign(x)) + isnan(x), axes, options);
  if (std::isinf(order))
    return order > 0 ? amax(abs(x), axes, options) : amin(abs(x), axes, options);
  // Zeros are kept out of both powers, whose slopes there may be infinite.
  const Tensor is_zero = x == 0;
  // Measuring against the element that dominates keeps a high power in range.
  const Tensor dominant = detach((order > 0 ? amax : amin)(abs(x), axes, {.keepdim = true}));
  const Tensor unit = where((dominant > 0) & isfinite(dominant), dominant, 1);
  const Tensor total =
      sum(where(is_zero, 0, pow(where(is_zero, 1, abs(x) / unit), order)), axes, options);
  const Tensor vanishes = order > 0 ? total == 0 : any(is_zero, axes, options);
  return where(vanishes, 0,
               pow(where(vanishes, 1, total), 1 / order) * reshape(unit, total.shape()));
}

Tensor any(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  detail::checked_axes("any", axes, x);
  return sum(to(x, DType::boolean), axes, options) > 0;
}

Tensor all(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  detail::checked_axes("all", axes, x);
  return sum(!x, axes, options) == 0;
}

Tensor cumsum(const Tensor& x, Size axis) {
  axis = detail::checked_axis("cumsum", axis, x);
  return record(
      "cumsum", kernels::running_sums(as_number(x), axis),
      wrt(x, [axis](const Tensor& dy) { return flip(cumsum(flip(dy, axis), axis), axis); }));
}

Tensor cumprod(const Tensor& x, Size axis) {
  axis = detail::checked_axis("cumprod", axis, x);
  return in_double(x, [axis](const Tensor& wide) { return running_products(wide, axis); });
}

}  // namespace spool

#include <algorithm>
#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/reduced.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/kernels/map.hpp>
#include <spool/tensor/kernels/views.hpp>

namespace spool {

using detail::as_floating;
using detail::as_number;
using detail::Reduced;
using detail::unit_for_sum;
using kernels::Reducer;

namespace {

/// The kernel takes booleans as they are, and gives i64.
Tensor as_reducible(const Tensor& x) { return x.dtype() == DType::boolean ? x : as_number(x); }

Tensor extreme(const OpName& op, Reducer reducer, const Tensor& input, const Axes& axes,
               const ReduceOptions& options) {
  const Tensor x = as_reducible(input);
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

/// `sqrt(sum(x²) / divisor)`, whose gradient at zero is zero. Neither leaves the range on the way.
Tensor root_of_squares(const OpName& op, const Tensor& x, const Axes& axes, bool keepdim,
                       double divisor) {
  const Reduced reduced(op.text, x, axes, keepdim);
  const auto sums_of = [&](const auto& formula, const auto&... inputs) {
    return kernels::reduce(Reducer::sum, kernels::map(formula, inputs...), reduced.axes,
                           reduced.kept);
  };
  Tensor sums = sums_of([](auto value) { return value * value; }, x), unit = ones({}, x.dtype());
  if (!detail::are_in_range(sums)) {
    unit = detail::unit_for_squares(x, axes);
    sums = sums_of([](auto value, auto by) { return (value / by) * (value / by); }, x, unit);
  }
  const Tensor roots = kernels::map(
      [divisor](auto total, auto by) { return sqrt(total / divisor) * by; }, sums, unit);
  const auto backward = [x, divisor, kept = reduced.kept](const Tensor& dy, const Tensor& y) {
    const Tensor is_zero = y == 0;
    return x / reshape(where(is_zero, 1, y), kept) * reshape(where(is_zero, 0, dy / divisor), kept);
  };
  return record(op, kernels::reshaped(roots, reduced.result), wrt(x, backward));
}

/// The second subtraction removes the rounding error of the first mean.
Tensor centered(const Tensor& x, const Axes& axes) {
  const Tensor rough = x - mean(x, axes, {.keepdim = true});
  return rough - mean(rough, axes, {.keepdim = true});
}

double degrees_of_freedom(Size count, const VarianceOptions& options) {
  return std::max(static_cast<double>(count) - options.correction, 0.0);
}

}  // namespace

Tensor detail::unit_for_squares(const Tensor& x, const Axes& axes) {
  const Reduced reduced("", x, axes, true);
  const double edge = x.dtype() == DType::f32 ? 0x1p35 : 0x1p300;
  const auto unit = [edge](auto top) {
    const auto power = [edge](auto size) {
      return where(size > edge * edge, edge * edge * edge, where(size > edge, edge, 1));
    };
    return where(top == 0, 1, power(top) / power(1 / top));
  };
  const Tensor sizes = kernels::map([](auto value) { return abs(value); }, x);
  return kernels::map(unit, kernels::reduce(Reducer::maximum, sizes, reduced.axes, reduced.kept));
}

bool detail::are_in_range(const Tensor& sums) {
  return kernels::is_finite(sums, sums.dtype() == DType::f32 ? 1e-30 : 1e-290);
}

Tensor sum(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const Reduced reduced("sum", x, axes, options.keepdim);
  return record("sum", kernels::reduce(Reducer::sum, as_reducible(x), reduced.axes, reduced.result),
                wrt(x, [kept = reduced.kept, shape = x.shape()](const Tensor& dy) {
                  return broadcast_to(reshape(dy, kept), shape);
                }));
}

Tensor mean(const Tensor& input, const Axes& axes, const ReduceOptions& options) {
  const Tensor x = as_floating(input);
  const Size count = Reduced("mean", x, axes, false).count;
  const Tensor total = sum(x, axes, options);
  if (kernels::is_finite(total)) return total / count;
  const double unit = unit_for_sum(count);
  return sum(x / unit, axes, options) / (static_cast<double>(count) / unit);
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

Tensor var(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  const Size count = Reduced("var", x, axes, false).count;
  const Tensor deviations = centered(as_floating(x), axes);
  const double divisor = degrees_of_freedom(count, options);
  const Tensor total = sum(square(deviations), axes, {options.keepdim});
  if (kernels::is_finite(total)) return total / divisor;
  const double unit = unit_for_sum(count);
  return sum(square(deviations / unit), axes, {options.keepdim}) / (divisor / unit / unit);
}

Tensor stddev(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  const Size count = Reduced("stddev", x, axes, false).count;
  return root_of_squares("stddev", centered(as_floating(x), axes), axes, options.keepdim,
                         degrees_of_freedom(count, options));
}

Tensor vector_norm(const Tensor& input, double order, const Axes& axes,
                   const ReduceOptions& options) {
  const Tensor x = as_floating(input);
  const Reduced reduced("vector_norm", x, axes, options.keepdim);
  if (std::isnan(order)) detail::fail("vector_norm: the order is NaN");
  if (order == 2) return root_of_squares("vector_norm", x, axes, options.keepdim, 1);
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
  const Size count = Reduced("all", x, axes, false).count;
  return sum(to(x, DType::boolean), axes, options) == count;
}

Tensor cumsum(const Tensor& x, Size axis) {
  axis = detail::checked_axis("cumsum", axis, x);
  return record(
      "cumsum", kernels::running_sums(as_number(x), axis),
      wrt(x, [axis](const Tensor& dy) { return flip(cumsum(flip(dy, axis), axis), axis); }));
}

}  // namespace spool

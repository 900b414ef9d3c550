#include <algorithm>
#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/reduced.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/map.hpp>

namespace spool {

using detail::as_floating;
using detail::as_number;
using detail::Reduced;
using detail::Reducer;
using detail::root_of_squares;
using detail::unit_for_sum;
using primitives::map;

namespace {

/// The kernel takes booleans as they are, and gives i64.
Tensor as_reducible(const Tensor& x) { return x.dtype() == DType::boolean ? x : as_number(x); }

Tensor extreme(const OpName& op, Reducer reducer, const Tensor& input, const Axes& axes,
               const ReduceOptions& options) {
  const Tensor x = as_reducible(input);
  const Reduced reduced(op.text, x, axes, options.keepdim);
  if (reduced.count == 0)
    detail::fail("{}: the reduced axes of {} have no elements", op.text, x.shape());
  const Tensor value = primitives::reduce(reducer, x, reduced.axes, reduced.result);
  const auto backward = [x, axes,
                         best = primitives::reshaped(value, reduced.kept)](const Tensor& dy) {
    const Tensor winners = to(x == best, x.dtype());
    return winners * (reshape(dy, best.shape()) / sum(winners, axes, {.keepdim = true}));
  };
  return to(record(op, value, wrt(x, backward)), detail::widened(input.dtype()));
}

Tensor sums_over(const Reduced& reduced, const Tensor& x) {
  return primitives::reduce(Reducer::sum, x, reduced.axes, reduced.kept);
}

/// Whether to look at a plain result first, since that neither waits for a device nor ends a pass.
bool is_at_hand(const Tensor& x) {
  return x.device() == Device::cpu() && !detail::fusion::is_owed(x);
}

/// For each vector, a power of two against which its squares stay in range: nearly always 1.
Tensor unit_for_squares(const Reduced& reduced, const Tensor& x) {
  const double edge = x.dtype() == DType::f32 ? 0x1p35 : 0x1p300;
  const auto unit = [edge](auto top) {
    const auto power = [edge](auto size) {
      return where(size > edge * edge, edge * edge * edge, where(size > edge, edge, 1));
    };
    return where(top <= 0, 1, power(top) / power(1 / top));
  };
  const Tensor sizes = map([](auto value) { return abs(value); }, x);
  return map(unit, primitives::reduce(Reducer::maximum, sizes, reduced.axes, reduced.kept));
}

/// `finish(sum((x / unit)²), unit)`, for units that keep the squares in range.
Tensor of_squares(const Reduced& reduced, const Tensor& x, const auto& finish) {
  if (is_at_hand(x)) {
    const Tensor sums = sums_over(reduced, map([](auto value) { return value * value; }, x));
    const auto as_it_is = [finish](auto total) { return finish(total, decltype(total)(1)); };
    if (primitives::is_known_finite(sums, x.dtype() == DType::f32 ? 1e-30 : 1e-290))
      return primitives::reshaped(map(as_it_is, sums), reduced.result);
  }
  const Tensor unit = unit_for_squares(reduced, x);
  const Tensor squares = map([](auto value, auto by) { return (value * by) * (value * by); }, x,
                             map([](auto by) { return 1 / by; }, unit));
  return primitives::reshaped(map(finish, sums_over(reduced, squares), unit), reduced.result);
}

/// Where a sum overflows, one that is taken against a larger unit stands in.
Tensor means_over(const Reduced& reduced, const Tensor& x) {
  const auto count = static_cast<double>(reduced.count);
  const Tensor sums = sums_over(reduced, x);
  if (is_at_hand(x) && primitives::is_known_finite(sums))
    return map([count](auto total) { return total / count; }, sums);
  const double unit = unit_for_sum(reduced.count);
  const auto mean_of = [=](auto total, auto in_units) {
    return where(abs(total) < HUGE_VAL, total / count, in_units / (count / unit));
  };
  return map(mean_of, sums, sums_over(reduced, primitives::multiplied(x, 1 / unit)));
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

Tensor detail::root_of_squares(const OpName& op, const Tensor& x, const Axes& axes, bool keepdim,
                               double divisor, double floor) {
  const Reduced reduced(op.text, x, axes, keepdim);
  const auto root = [=](auto total, auto unit) {
    const auto plain = sqrt(total / divisor) * unit;
    return floor == 0 ? plain
                      : where(plain > 1e18, plain, sqrt(total / divisor * unit * unit + floor));
  };
  const auto backward = [x, divisor, kept = reduced.kept](const Tensor& dy, const Tensor& y) {
    const Tensor is_zero = y == 0;
    return x / reshape(where(is_zero, 1, y), kept) * reshape(where(is_zero, 0, dy / divisor), kept);
  };
  return record(op, of_squares(reduced, x, root), wrt(x, backward));
}

Tensor sum(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const Reduced reduced("sum", x, axes, options.keepdim);
  return record("sum",
                primitives::reduce(Reducer::sum, as_reducible(x), reduced.axes, reduced.result),
                wrt(
                    x,
                    [kept = reduced.kept, shape = x.shape()](const Tensor& dy) {
                      return broadcast_to(reshape(dy, kept), shape);
                    },
                    [axes, options](const Tensor& dx) { return sum(dx, axes, options); }));
}

Tensor mean(const Tensor& input, const Axes& axes, const ReduceOptions& options) {
  const Tensor x = as_floating(input);
  const Reduced reduced("mean", x, axes, options.keepdim);
  return record(
      "mean", primitives::reshaped(means_over(reduced, x), reduced.result),
      wrt(
          x,
          [kept = reduced.kept, count = reduced.count, shape = x.shape()](const Tensor& dy) {
            return broadcast_to(reshape(dy / count, kept), shape);
          },
          [axes, options](const Tensor& dx) { return mean(dx, axes, options); }));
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
  const Tensor shift = map([](auto top) { return where(abs(top) == HUGE_VAL, 0, top); },
                           primitives::reduce(Reducer::maximum, x, reduced.axes, reduced.kept));
  const Tensor terms = map([](auto a, auto b) { return exp(a - b); }, x, shift);
  const Tensor total = sums_over(reduced, terms);
  const Tensor value = map([](auto a, auto b) { return log(a) + b; }, total, shift);
  return record("logsumexp", primitives::reshaped(value, reduced.result),
                wrt(x, [x, shift, terms, total, axes](const Tensor& dy) {
                  const Tensor weights = detail::creates_graph() ? exp(x - shift) : terms;
                  const Tensor whole =
                      detail::creates_graph() ? sum(weights, axes, {.keepdim = true}) : total;
                  return weights * (reshape(dy, shift.shape()) / where(whole == 0, 1, whole));
                }));
}

Tensor var(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  const Reduced reduced("var", x, axes, options.keepdim);
  const Tensor deviations = centered(as_floating(x), axes);
  const double divisor = degrees_of_freedom(reduced.count, options);
  const auto average = [divisor](auto total, auto unit) { return total / divisor * unit * unit; };
  return record("var", of_squares(reduced, deviations, average),
                wrt(deviations, [=, kept = reduced.kept](const Tensor& dy) {
                  return deviations * reshape(dy / (divisor / 2), kept);
                }));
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
      "cumsum", primitives::running_sums(as_number(x), axis),
      wrt(
          x, [axis](const Tensor& dy) { return flip(cumsum(flip(dy, axis), axis), axis); },
          [axis](const Tensor& dx) { return cumsum(dx, axis); }));
}

}  // namespace spool

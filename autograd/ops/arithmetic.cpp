#include <cmath>

#include <spool/autograd/ops/activations.hpp>
#include <spool/autograd/ops/detail/formula.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/tensor/create.hpp>

namespace spool {

using detail::AtLeast;
using detail::evaluate;
using detail::known_value;
using detail::pass_on;
using detail::Promoted;
using detail::record_pointwise;
using detail::Upstream;

namespace {

/// A formula that serves floats and integers alike.
Tensor combined(const auto& formula, const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::i64) return primitives::map_elements<Size, Size, Size>(formula, a, b);
  return primitives::map(formula, a, b);
}

constexpr auto power = []<class T>(T base, T exponent) {
  if constexpr (std::integral<T>) {
    Size result = 1;
    for (; exponent > 0; exponent /= 2, base *= base) result *= exponent % 2 == 1 ? base : 1;
    return result;
  } else {
    return pow(base, exponent);
  }
};

Tensor power_value(const Tensor& base, const Tensor& exponent) {
  if (base.dtype() == DType::i64 && detail::all_examples(exponent).numel() > 0) {
    const Tensor all = detail::all_examples(exponent);
    const Tensor least =
        primitives::reduce(detail::Reducer::minimum, all, detail::checked_axes("pow", {}, all), {});
    if (least.item() < 0)
      detail::fail("pow: an integer to the power {}; convert it to a float first", least.item());
  }
  if (base.dtype() == DType::i64) return combined(power, base, exponent);
  // Small whole powers are by far the most common, and their derivatives are such powers too.
  const std::optional<double> fixed = known_value(exponent);
  if (fixed == 1) return base;
  if (fixed == 2) return primitives::map([](auto x) { return x * x; }, base);
  if (fixed == 3) return primitives::map([](auto x) { return x * x * x; }, base);
  return combined(power, base, exponent);
}

/// `beats(a, b)` says that `a` is chosen outright.
Tensor extreme(const OpName& op, const Operand& left, const Operand& right, auto choose,
               auto beats) {
  const Promoted both(op.text, left, right, AtLeast::integer);
  const Tensor &a = both.a(), &b = both.b();
  const auto share = [beats](auto dy, auto own, auto other) {
    return where(own == other, dy / 2, where(beats(other, own), 0, dy));
  };
  return record_pointwise(op, combined(choose, a, b),
                          wrt(a, [=](const Tensor& dy) { return evaluate(share, dy, a, b); }),
                          wrt(b, [=](const Tensor& dy) { return evaluate(share, dy, b, a); }));
}

/// The bounds have the dtype of `x`, and either may be undefined. At a tie `x` gets the gradient.
Tensor clamped(const Tensor& x, const Tensor& low, const Tensor& high) {
  if (x.dtype() == DType::i64) {
    const Tensor raised = low.defined() ? spool::maximum(x, low) : x;
    return high.defined() ? spool::minimum(raised, high) : raised;
  }
  if (!low.defined()) return clamped(x, detail::DeviceOf(x).full({}, -HUGE_VAL, x.dtype()), high);
  if (!high.defined()) return clamped(x, low, detail::DeviceOf(x).full({}, HUGE_VAL, x.dtype()));
  detail::checked_broadcast("clamp", low.shape(), high.shape());
  // Of three things, the one that belongs to the operand that the result is.
  static constexpr auto choose = [](auto x, auto low, auto high, auto of_x, auto of_low,
                                    auto of_high) {
    const auto is_low = (x < low) | isnan(low);
    const auto is_high = (where(is_low, low, x) > high) | isnan(high);
    return where(is_high, of_high, where(is_low, of_low, of_x));
  };
  const auto by_x = [=](Upstream dy) {
    const auto formula = [](auto d, auto... operands) { return choose(operands..., d, 0, 0); };
    return detail::creates_graph() ? formula(dy.dy, x, low, high)
                                   : detail::fused(formula, dy, x, low, high);
  };
  // A shorter formula serves bounds that are numbers, and in order.
  const double least = known_value(low).value_or(NAN), most = known_value(high).value_or(NAN);
  const auto between = [=](auto at) {
    return where(at < least, least, where(at > most, most, at));
  };
  return record_pointwise(
      "clamp",
      least <= most
          ? primitives::map(between, x)
          : primitives::map([](auto... operands) { return choose(operands..., operands...); }, x,
                            low, high),
      wrt(x, by_x),
      wrt(low,
          [=](const Tensor& dy) { return where(choose(x, low, high, false, true, false), dy, 0); }),
      wrt(high, [=](const Tensor& dy) {
        return where(choose(x, low, high, false, false, true), dy, 0);
      }));
}

/// An op of a tensor and a number, for which no tensor is made. `backward` takes `(dy, number)`.
[[gnu::noinline]] Tensor with_number(const OpName& op, const Operand& operand, const Operand& given,
                                     auto value, auto backward) {
  const Tensor& x = Promoted::tensor_in(operand);
  const double number = Promoted::number_in(given);
  const auto by_x = [=](Upstream dy) -> Tensor {
    if constexpr (std::same_as<decltype(backward), std::identity>) {
      return dy.take();
    } else {
      const auto formula = [=](auto d) { return backward(d, number); };
      return detail::creates_graph() ? formula(dy.dy) : detail::fused(formula, dy);
    }
  };
  return record_pointwise(op, primitives::map([=](auto at) { return value(at, number); }, x),
                          wrt(x, by_x));
}

Size maximum(Size a, Size b) { return std::max(a, b); }
Size minimum(Size a, Size b) { return std::min(a, b); }

}  // namespace

Tensor to(const Tensor& x, DType dtype) { return detail::as_dtype(x, dtype); }

Tensor to(const Tensor& x, Device device) { return detail::on_device(x, device); }

Tensor add(const Operand& a, const Operand& b) {
  if (Promoted::is_small_and_number(a, b))
    return with_number("add", a, b, std::plus{}, std::identity{});
  if (Promoted::is_small_and_number(b, a))
    return with_number("add", b, a, std::plus{}, std::identity{});
  const Promoted both("add", a, b, AtLeast::integer);
  return record_pointwise("add", combined(std::plus{}, both.a(), both.b()), wrt(both.a(), pass_on),
                          wrt(both.b(), pass_on));
}

Tensor sub(const Operand& a, const Operand& b) {
  if (Promoted::is_small_and_number(a, b))
    return with_number("sub", a, b, std::minus{}, std::identity{});
  if (Promoted::is_small_and_number(b, a))
    return with_number(
        "sub", b, a, [](auto x, double from) { return from - x; },
        [](auto dy, double) { return -dy; });
  const Promoted both("sub", a, b, AtLeast::integer);
  return record_pointwise("sub", combined(std::minus{}, both.a(), both.b()), wrt(both.a(), pass_on),
                          wrt(both.b(), [](const Tensor& dy) { return -dy; }));
}

Tensor mul(const Operand& a, const Operand& b) {
  if (Promoted::is_small_and_number(a, b))
    return with_number("mul", a, b, std::multiplies{}, std::multiplies{});
  if (Promoted::is_small_and_number(b, a))
    return with_number("mul", b, a, std::multiplies{}, std::multiplies{});
  const Promoted both("mul", a, b, AtLeast::integer);
  const auto times = [](auto saved) {
    return
        [other = std::move(saved)](Upstream dy) { return evaluate(std::multiplies{}, dy, other); };
  };
  return record_pointwise("mul", combined(std::multiplies{}, both.a(), both.b()),
                          wrt(both.a(), times(detail::SavedInput<1>(both.b()))),
                          wrt(both.b(), times(detail::SavedInput<0>(both.a()))));
}

Tensor div(const Operand& a, const Operand& b) {
  if (Promoted::is_small_and_number(a, b))
    return with_number("div", a, b, std::divides{}, std::divides{});
  const Promoted both("div", a, b, AtLeast::floating);
  const Tensor& divisor = both.b();
  return record_pointwise(
      "div", primitives::map(std::divides{}, both.a(), divisor),
      wrt(both.a(), [divisor](const Tensor& dy) { return dy / divisor; }),
      wrt(divisor, [dividend = both.a(), divisor](const Tensor& dy) {
        return evaluate([](auto d, auto top, auto bottom) { return -d * (top / bottom / bottom); },
                        dy, dividend, divisor);
      }));
}

Tensor neg(const Tensor& x) {
  if (!is_floating(x.dtype())) return 0 - x;
  return record_pointwise("neg", primitives::map(std::negate{}, detail::as_computed(x)),
                          wrt(x, [](const Tensor& dy) { return -dy; }));
}

Tensor pow(const Operand& base, const Operand& exponent) {
  const Promoted both("pow", base, exponent, AtLeast::integer);
  const Tensor &x = both.a(), &p = both.b();
  // At a base of 0, the masks keep a zero slope from being multiplied by an infinity.
  const auto by_base = [x, p](const Tensor& dy) {
    const bool is_safe = known_value(p).value_or(0) != 0;
    return dy * p * pow(x, is_safe ? p - 1 : where((p == 0) & (x == 0), 1, p - 1));
  };
  const auto by_exponent = [x, p](const Tensor& dy, const Tensor& y) {
    return dy * y * log(where((x == 0) & (p >= 0), 1, x));
  };
  return record_pointwise("pow", power_value(x, p), wrt(x, by_base), wrt(p, by_exponent));
}

Tensor atan2(const Operand& y, const Operand& x) {
  const Promoted both("atan2", y, x, AtLeast::floating);
  const Tensor &rise = both.a(), &run = both.b();
  const auto slope = [](auto dy, auto own, auto other) {
    // Any unit cancels out; this one keeps the squares in range.
    const auto size = where(abs(own) < abs(other), abs(other), abs(own));
    const auto is_flat = (size == 0) | (size == HUGE_VAL);
    const auto unit = where(is_flat, 1, size);
    const auto a = where(is_flat, 0, own) / unit, b = where(is_flat, 0, other) / unit;
    return dy * b / where(is_flat, 1, (a * a + b * b) * unit);
  };
  return record_pointwise(
      "atan2", primitives::map([](auto a, auto b) { return atan2(a, b); }, rise, run),
      wrt(rise, [=](const Tensor& dy) { return evaluate(slope, dy, rise, run); }),
      wrt(run, [=](const Tensor& dy) { return -evaluate(slope, dy, run, rise); }));
}

Tensor logaddexp(const Operand& a, const Operand& b) {
  const Promoted both("logaddexp", a, b, AtLeast::floating);
  const Tensor &first = both.a(), &second = both.b();
  // Equal infinities have no difference.
  const auto value = [](auto x, auto y) {
    return maximum(x, y) + log1p(exp(-abs(where(x == y, 0, x - y))));
  };
  const auto share = [](const Tensor& dy, const Tensor& own, const Tensor& other) {
    const Tensor tied = isinf(own) & (own == other);
    return where(tied, 0, dy * sigmoid(where(tied, 0, own) - other));
  };
  return record_pointwise("logaddexp", primitives::map(value, first, second),
                          wrt(first, [=](const Tensor& dy) { return share(dy, first, second); }),
                          wrt(second, [=](const Tensor& dy) { return share(dy, second, first); }));
}

Tensor maximum(const Operand& a, const Operand& b) {
  return extreme("maximum", a, b, [](auto x, auto y) { return maximum(x, y); }, std::greater{});
}

Tensor minimum(const Operand& a, const Operand& b) {
  return extreme("minimum", a, b, [](auto x, auto y) { return minimum(x, y); }, std::less{});
}

Tensor clamp_min(const Tensor& x, const Operand& low) {
  const Promoted both("clamp", x, low, AtLeast::integer);
  return clamped(both.a(), both.b(), {});
}

Tensor clamp_max(const Tensor& x, const Operand& high) {
  const Promoted both("clamp", x, high, AtLeast::integer);
  return clamped(both.a(), {}, both.b());
}

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  const Promoted lower("clamp", x, low, AtLeast::integer);
  const Promoted upper("clamp", lower.a(), high, AtLeast::integer);
  return clamped(upper.a(), to(lower.b(), upper.a().dtype()), upper.b());
}

}  // namespace spool

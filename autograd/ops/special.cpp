#include <cfloat>
#include <numbers>

#include <spool/autograd/ops/detail/formula.hpp>
#include <spool/autograd/ops/special.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/tensor/create.hpp>

namespace spool {

using detail::AtLeast;
using detail::op_of_input;
using detail::op_of_result;
using detail::Promoted;

namespace {

/// Beside the square of this, 1 is lost in any float.
constexpr double far_out = 1e9;

/// The slope of `erfinv` at 0.
constexpr double flatness = 0.5 / std::numbers::inv_sqrtpi;

/// `erfinv(x) / x * u` is a smooth function of `u = 1 / sqrt(6 - log(1 - x²))`. This is a Chebyshev
/// fit to it, in `(u - middle) / reach`.
template <std::size_t Count>
  requires(Count % 2 == 1)
struct ErfinvFit {
  auto operator()(auto x) const {
    const auto root = sqrt(6 - log((1 - x) * (1 + x))), t = (1 / root - middle) * (1 / reach);
    // The even and the odd terms are two chains, neither of which waits for the other.
    const auto square = t * t;
    decltype(x) even = terms[Count - 1], odd = 0;
#pragma GCC unroll 32
    for (std::size_t k = Count - 1; k > 0; k -= 2) {
      odd = fma(odd, square, terms[k - 1]);
      even = fma(even, square, terms[k - 2]);
    }
    return where(abs(x) == 1, x * HUGE_VAL, fma(odd, t, even) * root * x);
  }

  double middle, reach;
  std::array<double, Count> terms;
};

constexpr ErfinvFit<15> erfinv_of_floats{
    0.309,
    0.0995,
    {0.6072539279, -0.2659589326, -0.02925869463, 0.04393900016, 0.02541980576, -0.01369453164,
     -0.01639264061, 0.005770334196, 0.009270706547, -0.002619951343, -0.004436072305,
     0.0009383670803, 0.001531630828, -0.0001714750133, -0.0002681110504}};
constexpr ErfinvFit<39> erfinv_of_doubles{
    0.2805,
    0.128,
    {0.6801880523644279,    -0.31007332668708903,    -0.087748782258333,     0.02471202409858112,
     0.06731808075184743,   0.042947945983411534,    -0.035036501523290464,  -0.06367685379696132,
     0.005512797514048249,  0.06246443805500973,     0.014630214384518545,   -0.04866857035099454,
     -0.024753115115187824, 0.029082889490574394,    0.026954749629453687,   -0.009476109323096855,
     -0.024038491202298513, -0.005776345015988568,   0.018256384268859466,   0.014509618812232901,
     -0.011195344976511428, -0.01695634054663408,    0.0042809768018410065,  0.014974104600123684,
     0.0010375764112884437, -0.010878415418525016,   -0.0037691980711363716, 0.006587135958662381,
     0.003979594168791239,  -0.00326001512429709,    -0.0027366090269324702, 0.001262286151644906,
     0.0013208966411829876, -0.00035599457216417476, -0.0004354527829632809, 6.453852057447954e-05,
     8.8535695485319e-05,   -5.609092492455141e-06,  -8.392917975461582e-06}};

/// A power of the base gives a whole number: by rounding from a wider float, where there is one.
Tensor logarithm(const OpName& op, const Tensor& input, double base) {
  const Tensor x = detail::as_floating(input),
               wide = to(detail::value_of(x), detail::widest_float(x.device()));
  const double scale = 1 / std::log(base),
               rounding = x.dtype() == DType::f64 ? DBL_EPSILON : FLT_EPSILON;
  const auto plain = [=](auto at) { return log(at) * scale; };
  const auto snapped = [=](auto at) {
    const auto y = plain(at), whole = round(y);
    return where(abs(y - whole) <= 2 * rounding * abs(whole), whole, y);
  };
  const auto backward = [scale](auto dy, auto at) { return dy * scale / at; };
  return detail::record_pointwise(
      op,
      wide.dtype() == x.dtype() ? primitives::map(snapped, x)
                                : to(primitives::map(plain, wide), x.dtype()),
      wrt(x, [=](const Tensor& dy) { return detail::evaluate(backward, dy, x); }));
}

}  // namespace

Tensor asinh(const Tensor& x) {
  const auto value = [](auto at) {
    const auto a = abs(at);
    return sign(at) * log1p(where(a > far_out, a, a + a * a / (1 + sqrt(1 + a * a)))) +
           where(a > far_out, sign(at) * (std::numbers::ln2 - 1 / a), 0);
  };
  const auto backward = [](auto dy, auto at) {
    const auto is_far = abs(at) > far_out;
    const auto near = where(is_far, 0, at);
    return dy / where(is_far, abs(at), sqrt(1 + near * near));
  };
  return op_of_input("asinh", x, value, backward);
}

Tensor acosh(const Tensor& x) {
  const auto value = [](auto at) {
    return where(at > far_out, log(at) + std::numbers::ln2,
                 log1p(at - 1 + sqrt(at - 1) * sqrt(at + 1)));
  };
  return op_of_input("acosh", x, value,
                     [](auto dy, auto at) { return dy / (sqrt(at - 1) * sqrt(at + 1)); });
}

Tensor atanh(const Tensor& x) {
  return op_of_input(
      "atanh", x, [](auto at) { return 0.5 * sign(at) * log1p(2 * abs(at) / (1 - abs(at))); },
      [](auto dy, auto at) { return dy / ((1 - at) * (1 + at)); });
}

Tensor exp2(const Tensor& x) {
  return op_of_result(
      "exp2", x, [](auto at) { return exp2(at); },
      [](auto dy, auto y) { return dy * y * std::numbers::ln2; });
}

Tensor log2(const Tensor& x) { return logarithm("log2", x, 2); }

Tensor log10(const Tensor& x) { return logarithm("log10", x, 10); }

Tensor erfinv(const Tensor& input) {
  const Tensor x = detail::as_floating(input);
  const auto backward = [](auto dy, auto y) { return dy * flatness * exp(y * y); };
  if (x.dtype() == DType::f32)
    return op_of_result("erfinv", x, [](auto at) { return erfinv_of_floats(at); }, backward);
  return op_of_result("erfinv", x, [](auto at) { return erfinv_of_doubles(at); }, backward);
}

Tensor trunc(const Tensor& x) {
  if (!is_floating(x.dtype())) return x;
  const auto value = [](auto at) { return where(at < 0, ceil(at), floor(at)); };
  return detail::record_pointwise("trunc", primitives::map(value, detail::as_computed(x)),
                                  wrt(x, [](const Tensor& dy) { return zeros_like(dy); }));
}

Tensor hypot(const Operand& a, const Operand& b) {
  const Promoted both("hypot", a, b, AtLeast::floating);
  const auto value = [](auto x, auto y) {
    const auto large = maximum(abs(x), abs(y)), ratio = minimum(abs(x), abs(y)) / large;
    return where((abs(x) == HUGE_VAL) | (abs(y) == HUGE_VAL), HUGE_VAL,
                 where(large == 0, 0, large * sqrt(1 + ratio * ratio)));
  };
  const auto along = [](const Tensor& side) {
    return [side](const Tensor& dy, const Tensor& length) {
      const auto slope = [](auto d, auto own, auto whole) {
        return d * (own / where(whole == 0, 1, whole));
      };
      return detail::evaluate(slope, dy, side, length);
    };
  };
  return detail::record_pointwise("hypot", primitives::map(value, both.a(), both.b()),
                                  wrt(both.a(), along(both.a())), wrt(both.b(), along(both.b())));
}

Tensor xlogy(const Operand& x, const Operand& y) {
  const Promoted both("xlogy", x, y, AtLeast::floating);
  const Tensor &factor = both.a(), &argument = both.b();
  return factor * log(where((factor == 0) & ((argument <= 0) | isinf(argument)), 1, argument));
}

Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight) {
  const Promoted ends("lerp", start, end, AtLeast::floating);
  const Promoted shared("lerp", ends.a(), weight, AtLeast::floating);
  const Tensor &a = shared.a(), &w = shared.b(), b = to(ends.b(), a.dtype());
  detail::checked_broadcast("lerp", b.shape(), w.shape());
  const auto value = [](auto from, auto to, auto share) {
    const auto gap = to - from;
    const auto near = where(abs(share) < 0.5, from + share * gap, to - (1 - share) * gap);
    // Beside an infinity, or between huge numbers, there is no gap to take a share of.
    const auto mixed =
        where(share == 0, from, where(share == 1, to, (1 - share) * from + share * to));
    return where((abs(gap) == HUGE_VAL) | (from == to), where(from == to, from + 0 * share, mixed),
                 near);
  };
  // A shorter formula serves one weight that is strictly between the ends.
  const double fixed = detail::known_value(w).value_or(0);
  const auto partway = [fixed](auto from, auto to) {
    const auto gap = to - from;
    return where(abs(gap) < HUGE_VAL, fixed < 0.5 ? from + fixed * gap : to - (1 - fixed) * gap,
                 (1 - fixed) * from + fixed * to);
  };
  return detail::record_pointwise(
      "lerp",
      fixed > 0 && fixed < 1 ? primitives::map(partway, a, b) : primitives::map(value, a, b, w),
      wrt(
          a, [w](const Tensor& dy) { return dy * (1 - w); }),
      wrt(
          b, [w](const Tensor& dy) { return dy * w; }),
      wrt(w, [a, b](const Tensor& dy) { return dy * (b - a); }));
}

namespace {

/// Zero has neither sign.
auto differ_in_sign(auto a, auto b) { return ((a < 0) & (b > 0)) | ((a > 0) & (b < 0)); }

}  // namespace

Tensor remainder(const Operand& a, const Operand& b) {
  const Promoted both("remainder", a, b, AtLeast::integer);
  const Tensor &x = both.a(), &divisor = both.b();
  const auto value = []<class T>(T top, T bottom) {
    if constexpr (std::integral<T>) {
      const T rest = bottom == -1 ? 0 : top % bottom;
      return differ_in_sign(rest, bottom) ? rest + bottom : rest;
    } else {
      const T rest = fmod(top, bottom);
      return where(differ_in_sign(rest, bottom), rest + bottom, rest);
    }
  };
  if (x.dtype() == DType::i64) {
    if (primitives::holds_anywhere(divisor == 0))
      detail::fail("remainder: an integer is divided by 0");
    return record("remainder", primitives::map_elements<Size, Size, Size>(value, x, divisor));
  }
  return detail::record_pointwise(
      "remainder", primitives::map(value, x, divisor), wrt(x, detail::pass_on),
      wrt(divisor, [x, divisor](const Tensor& dy, const Tensor& y) {
        return dy * round((detail::value_of(y) - detail::value_of(x)) / detail::value_of(divisor));
      }));
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  const Promoted both("floor_divide", a, b, AtLeast::integer);
  const Tensor &x = both.a(), &divisor = both.b();
  if (x.dtype() == DType::i64) {
    if (primitives::holds_anywhere(divisor == 0))
      detail::fail("floor_divide: an integer is divided by 0");
    const auto of_integers = []<class T>(T top, T bottom) {
      if constexpr (std::integral<T>) {
        if (bottom == -1) return -top;
        return top / bottom - (differ_in_sign(top % bottom, bottom) ? 1 : 0);
      } else {
        return where(differ_in_sign(fmod(top, bottom), bottom), top / bottom - 1, top / bottom);
      }
    };
    return record("floor_divide",
                  primitives::map_elements<Size, Size, Size>(of_integers, x, divisor));
  }
  // The plain quotient may have been rounded up to a whole number, as that of 1 and 0.1 is.
  const auto value = [](auto top, auto bottom) {
    const auto rest = fmod(top, bottom), whole = round((top - rest) / bottom);
    return where(bottom == 0, top / bottom, where(differ_in_sign(rest, bottom), whole - 1, whole));
  };
  const auto flat = [](const Tensor& dy) { return zeros_like(dy); };
  return detail::record_pointwise("floor_divide", primitives::map(value, x, divisor), wrt(x, flat),
                                  wrt(divisor, flat));
}

Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options) {
  if (!is_floating(x.dtype())) return x;
  const double largest = x.dtype() == DType::f64 ? DBL_MAX : FLT_MAX;
  const auto value = [nan = options.nan, high = options.posinf.value_or(largest),
                      low = options.neginf.value_or(-largest)](auto at) {
    return where(isnan(at), nan, where(at == HUGE_VAL, high, where(at == -HUGE_VAL, low, at)));
  };
  return op_of_input("nan_to_num", x, value,
                     [](auto dy, auto at) { return where(abs(at) < HUGE_VAL, dy, 0); });
}

}  // namespace spool

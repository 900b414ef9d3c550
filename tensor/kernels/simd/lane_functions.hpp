#pragma once

#include <cmath>
#include <numbers>

// This comes before xsimd, to silence the compiler's own headers.
// clang-format off
#include <spool/tensor/kernels/simd/lanes.hpp>
#include <xsimd/xsimd.hpp>
// clang-format on

/// Mathematical functions of `Lanes`. The exponential family is our own, because recurrent cells
/// spend their time in it and xsimd's overflows early. docs/accuracy.md lists the errors.
namespace spool::kernels {

template <class T>
Lanes<T> abs(Lanes<T> x) {
  return Lanes<T>::from_bits(x.bits() & ~Lanes<T>(-0.0).bits());
}

template <class T>
Lanes<T> copysign(Lanes<T> magnitude, Lanes<T> sign) {
  return Lanes<T>::from_bits(abs(magnitude).bits() | (sign.bits() & Lanes<T>(-0.0).bits()));
}

/// xsimd 8's code for AVX512BW does not compile without optimisation, and floats need none of it.
using Architecture = std::conditional_t<std::same_as<xsimd::default_arch, xsimd::avx512bw>,
                                        xsimd::avx512dq, xsimd::default_arch>;

/// Applies one of xsimd's functions, which take exactly one register.
template <class T>
Lanes<T> by_registers(Lanes<T> x, const auto& function) {
  using Batch = xsimd::batch<T, Architecture>;
  constexpr std::size_t width = Lanes<T>::width;
  if constexpr (Batch::size == width) {
    return Lanes<T>(function(Batch(x.values)).data);
  } else {
    std::array<T, std::max(width, Batch::size)> values{};
    x.store(values.data());
    for (std::size_t i = 0; i < width; i += Batch::size)
      function(Batch::load_unaligned(&values[i])).store_unaligned(&values[i]);
    return Lanes<T>::load(values.data());
  }
}

// These keep the sign of their argument, which xsimd may lose when the result is zero.
// clang-format off
template <class T> Lanes<T> floor(Lanes<T> x) { return copysign(by_registers(x, [](auto r) { return xsimd::floor(r); }), x); }
template <class T> Lanes<T> ceil(Lanes<T> x) { return copysign(by_registers(x, [](auto r) { return xsimd::ceil(r); }), x); }
template <class T> Lanes<T> round(Lanes<T> x) { return copysign(by_registers(x, [](auto r) { return xsimd::nearbyint(r); }), x); }
template <class T> Lanes<T> asin(Lanes<T> x) { return copysign(by_registers(x, [](auto r) { return xsimd::asin(r); }), x); }
template <class T> Lanes<T> atan(Lanes<T> x) { return copysign(by_registers(x, [](auto r) { return xsimd::atan(r); }), x); }

template <class T> Lanes<T> sqrt(Lanes<T> x) { return by_registers(x, [](auto r) { return decltype(r)(register_sqrt(r.data)); }); }
template <class T> Lanes<T> acos(Lanes<T> x) { return by_registers(x, [](auto r) { return xsimd::acos(r); }); }
// clang-format on

template <class T>
Lanes<T> sign(Lanes<T> x) {
  return where(x > 0, 1, where(x < 0, -1, 0));
}

/// `quick`, but for the lanes of `x` that are `hard`, which the C library takes. No lane's result
/// may depend on its neighbours, since those differ from one loop to another.
template <class T>
Lanes<T> unless_hard(Lanes<T> quick, typename Lanes<T>::Mask hard, double (*exact)(double),
                     Lanes<T> x) {
  return any(hard) ? where(hard, each_lane(exact, x), quick) : quick;
}

template <class T>
Lanes<T> fmod(Lanes<T> a, Lanes<T> b) {
  const Lanes<T> top = abs(a), bottom = abs(b), quotient = floor(top / bottom);
  // This is exact, though rounding may have made the quotient one too large.
  const Lanes<T> rest = fma(-quotient, bottom, top);
  const Lanes<T> quick = copysign(where(rest < 0, rest + bottom, rest), a);
  const auto hard = !((quotient < (has_fma ? 0x1p22 : 0)) & (bottom < Lanes<T>::infinity));
  return any(hard)
             ? where(hard, each_lane([](double x, double y) { return std::fmod(x, y); }, a, b),
                     quick)
             : quick;
}

/// Whether the sign's bit is set, as it is in -0.
template <class T>
Lanes<T>::Mask has_minus(Lanes<T> x) {
  return {x.bits() < 0};
}

template <class T>
Lanes<T> atan2(Lanes<T> y, Lanes<T> x) {
  const Lanes<T> rise = abs(y), run = abs(x);
  const Lanes<T> slope =
      where(rise == run, where(run == 0, 0, 1), minimum(rise, run) / maximum(rise, run));
  const Lanes<T> flat = atan(slope), acute = where(rise > run, std::numbers::pi / 2 - flat, flat);
  return copysign(where(has_minus(x), std::numbers::pi - acute, acute), y);
}

/// `x` within ±`limit`. NaN passes through.
template <class T>
Lanes<T> limited(Lanes<T> x, double limit) {
  return where(x < -limit, -limit, where(x > limit, limit, x));
}

/// `c0 + x * (c1 + x * (...))`.
template <class T>
Lanes<T> polynomial(Lanes<T> x, double c0, std::same_as<double> auto... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return c0;
  } else {
    return fma(polynomial(x, higher...), x, c0);
  }
}

/// ln(2) in two parts. The first has few digits, so its product with an exponent is exact.
template <class T>
inline constexpr double ln2_high = std::same_as<T, float> ? 0x1.62e4p-1 : 0x1.62e42feep-1;
template <class T>
inline constexpr double ln2_low =
    std::same_as<T, float> ? 1.4286068203094173e-6 : 1.9082149292705877e-10;

/// The parts of the logarithm of `x / 2^shift`, for a positive, normal `x`. That is
/// `2^exponent * (1 + f)`, where `1 + f` is between the roots of 1/2 and 2. And `log(1 + f)` is
/// `2 atanh(s)`, or `2 s + s³ * series`.
template <class T>
struct Logarithm {
  using V = Lanes<T>;

  Logarithm(V x, V shift) {
    using Limits = std::numeric_limits<T>;
    using Unsigned = Vector<std::make_unsigned_t<typename V::Integer>, V::width>;
    constexpr int fraction_bits = Limits::digits - 1;
    constexpr auto unit = typename V::Integer{1} << fraction_bits;
    const auto root = V(std::numbers::sqrt2 / 2).bits(), moved = x.bits() + (V(1).bits() - root);
    f = V::from_bits((moved & (unit - 1)) + root) - 1;
    const auto biased = typename V::Bits(Unsigned(moved) >> fraction_bits);
    exponent = V::from_bits(biased | V(double(unit)).bits()) -
               (shift + double(unit + Limits::max_exponent - 1));
    s = f / (2 + f);
    if constexpr (std::same_as<T, float>) {
      series = polynomial(s * s, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9);
    } else {
      series = polynomial(s * s, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15,
                          2.0 / 17, 2.0 / 19, 2.0 / 21);
    }
  }

  V plus(V small) const {
    const V half_square = 0.5 * f * f;
    const V rest = fma(s, fma(s * s, series, half_square), fma(exponent, ln2_low<T>, small));
    return fma(exponent, ln2_high<T>, f + (rest - half_square));
  }

  /// The rounded value, and what that lost. It needs a fused multiply-add.
  std::array<V, 2> in_two_parts() const {
    const V whole = exponent * ln2_high<T>, first = whole + 2 * s;
    // 2 / (2 + f) is 1 - s.
    const V lost_by_s = fma(-s, f, f - 2 * s) * (1 - s) * fma(s, s, 1);
    const V rest =
        fma(s * s * s, series, fma(exponent, ln2_low<T>, lost_by_s) + ((whole - first) + 2 * s));
    const V total = first + rest;
    return {total, (first - total) + rest};
  }

  V exponent, f, s, series;
};

template <class T>
Lanes<T> log_of_normal(Lanes<T> x, Lanes<T> shift, Lanes<T> small) {
  return Logarithm<T>(x, shift).plus(small);
}

/// `log(x) + small`, for any `x`.
template <class T>
Lanes<T> log_plus(Lanes<T> x, Lanes<T> small) {
  using V = Lanes<T>;
  const auto is_tiny = x < std::numeric_limits<T>::min(), is_finite = x < V::infinity;
  if (!any(is_tiny | !is_finite)) [[likely]]
    return log_of_normal<T>(x, 0, small);
  const V finite = log_of_normal<T>(where(is_tiny, x * 0x1p54, x), where(is_tiny, 54, 0), small);
  return where(x > 0, where(is_finite, finite, x),
               where(x == 0, -V::infinity, std::numeric_limits<T>::quiet_NaN()));
}

template <class T>
Lanes<T> log(Lanes<T> x) {
  return log_plus<T>(x, -0.0);
}

template <class T>
Lanes<T> log1p(Lanes<T> x) {
  const Lanes<T> rounded = 1 + x;
  return copysign(log_plus(rounded, (x - (rounded - 1)) / rounded), x);
}

/// An angle as some quarter turns, and the sine and cosine of what is left.
template <class T>
struct Angle {
  using V = Lanes<T>;
  static constexpr bool is_float = std::same_as<T, float>;
  /// Up to here three parts of π/2 are enough, if their products are exact.
  static constexpr double largest = !has_fma ? 0.78 : is_float ? 1e5 : 1e9;

  explicit Angle(V x) {
    constexpr double rounder = is_float ? 0x1.8p23 : 0x1.8p52;
    constexpr double first = is_float ? 0x1.921fb6p0 : 0x1.921fb54442d18p0;
    constexpr double second = is_float ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54;
    constexpr double third = is_float ? -0x1.ee59dap-50 : -0x1.f1976b7ed8fbcp-110;
    const V rounded = fma(x, 2 * std::numbers::inv_pi, rounder), turns = rounded - rounder;
    quarters = rounded.bits();
    const V rough = fma(turns, -first, x), step = turns * second;
    const V r = rough - step, s = r * r;
    const V lost = fma(turns, -third, ((rough - r) - step) - fma(turns, second, -step));
    // Taylor's series, whose terms are 1 / n!.
    V odd, even;
    if constexpr (is_float) {
      odd = polynomial(s, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880);
      even = polynomial(s, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800);
    } else {
      odd = polynomial(s, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800,
                       1.0 / 6227020800, -1.0 / 1307674368000, 1.0 / 355687428096000);
      even = polynomial(s, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800, 1.0 / 479001600,
                        -1.0 / 87178291200, 1.0 / 20922789888000);
    }
    sine = r + fma(r * s, odd, lost);
    cosine = 1 + fma(s, fma(s, even, -0.5), -r * lost);
  }

  /// The sine of the whole angle and `more` quarter turns.
  V sine_after(int more) const {
    const typename V::Bits count = quarters + more;
    const V size = where(typename V::Mask{(count & 1) != 0}, cosine, sine);
    return V::from_bits(size.bits() ^ ((count & 2) << (8 * sizeof(T) - 2)));
  }

  /// In its lowest bits.
  V::Bits quarters;
  V sine, cosine;
};

template <class T>
Lanes<T> sin(Lanes<T> x) {
  const Lanes<T> quick = where(x == 0, x, Angle<T>(x).sine_after(0));
  return unless_hard(quick, abs(x) > Angle<T>::largest, std::sin, x);
}

template <class T>
Lanes<T> cos(Lanes<T> x) {
  return unless_hard(Angle<T>(x).sine_after(1), abs(x) > Angle<T>::largest, std::cos, x);
}

template <class T>
Lanes<T> tan(Lanes<T> x) {
  const Angle<T> angle(x);
  const Lanes<T> quick = where(x == 0, x, angle.sine_after(0) / angle.sine_after(1));
  return unless_hard(quick, abs(x) > Angle<T>::largest, std::tan, x);
}

/// `exp(x)` as `2^exponent * (1 + fraction)`.
template <class T>
struct Exponential {
  using V = Lanes<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr bool is_float = std::same_as<T, float>;
  /// Adding this rounds to an integer and leaves it, with the exponent's bias, in the low bits.
  static constexpr double rounder = (is_float ? 0x1.8p23 : 0x1.8p52) + (Limits::max_exponent - 1);
  /// The result is a normal number for an argument of up to this size.
  static constexpr double normal_range = is_float ? 87.3 : 708.3;

  /// `correction` is a part of the argument too small to survive being added to `x`.
  explicit Exponential(V x) : Exponential(x, -0.0) {}
  Exponential(V x, V correction) : rounded(fma(x, std::numbers::log2e, rounder)) {
    const V r = fma(exponent(), -ln2_low<T>, fma(exponent(), -ln2_high<T>, x) + correction);
    fraction = fma(r * r, remainder_series(r), r);
  }

  V exponent() const { return rounded - rounder; }

  /// `2^n`, given `n + rounder`.
  static V power_of_two(V biased) { return V::from_bits(biased.bits() << (Limits::digits - 1)); }

  V within_normal_range() const {
    const V scale = power_of_two(rounded);
    return fma(fraction, scale, scale);
  }

  /// The same, in a few more steps, with only one rounding that matters.
  static V precisely(V x, V correction) {
    const Exponential rough(x);
    const V high = fma(rough.exponent(), -ln2_high<T>, x),
            low = fma(rough.exponent(), -ln2_low<T>, correction);
    const V r = high + low, first = 1 + high;
    return (first + fma(r * r, remainder_series(r), ((1 - first) + high) + low)) *
           power_of_two(rough.rounded);
  }

  V minus_one() const {
    const V scale = power_of_two(rounded);
    return fma(fraction, scale, scale - 1);
  }

  /// Scales in two halves, which reach both the largest numbers and the denormals.
  V times(V factor) const {
    const V half = fma(exponent(), 0.5, rounder);
    return fma(fraction, factor, factor) * power_of_two(half) *
           power_of_two(rounded - (half - rounder));
  }

  /// `(exp(r) - 1 - r) / r²` for `|r| <= ln(2) / 2`: a minimax fit for floats, Taylor's for
  /// doubles.
  static V remainder_series(V r) {
    if constexpr (is_float) {
      return polynomial(r, 0.499999996, 0.16666577, 0.0416668541, 0.00836320006, 0.00139013097);
    } else {
      return polynomial(r, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040,
                        1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600,
                        1.0 / 6227020800);
    }
  }

  V rounded;
  V fraction;
};

/// `factor * exp(x)`, for a factor near 1, without overflowing before the product does.
template <class T>
Lanes<T> scaled_exp(Lanes<T> x, double factor) {
  return Exponential<T>(limited(x, 1.25 * Exponential<T>::normal_range)).times(factor);
}

template <class T>
Lanes<T> exp(Lanes<T> x) {
  // Where both ways work, they give the same bits.
  if (any(abs(x) > Exponential<T>::normal_range)) [[unlikely]]
    return scaled_exp(x, 1);
  return Exponential<T>(x).within_normal_range();
}

template <class T>
Lanes<T> exp2(Lanes<T> x) {
  using E = Exponential<T>;
  const Lanes<T> rounded = x + E::rounder, scale = E::power_of_two(rounded);
  const Lanes<T> r = (x - (rounded - E::rounder)) * std::numbers::ln2;
  return unless_hard(fma(fma(r * r, E::remainder_series(r), r), scale, scale),
                     abs(x) > std::numeric_limits<T>::max_exponent - 3, std::exp2, x);
}

/// A quicker `exp` for `x <= 0`, which gives zero in place of a denormal.
template <class T>
Lanes<T> decay(Lanes<T> x) {
  return where(x < -Exponential<T>::normal_range, 0, Exponential<T>(x).within_normal_range());
}

template <class T>
Lanes<T> expm1(Lanes<T> x) {
  const auto far = abs(x) > 40;
  const Lanes<T> near = Exponential<T>(where(far, 0, x)).minus_one();
  return copysign(any(far) ? where(far, exp(x) - 1, near) : near, x);
}

template <class T>
Lanes<T> tanh(Lanes<T> x) {
  const Lanes<T> size = abs(x);
  const Lanes<T> grown = Exponential<T>(where(size > 20, 40, size + size)).minus_one();
  return copysign(grown / (grown + 2), x);
}

template <class T>
Lanes<T> sigmoid(Lanes<T> x) {
  const Lanes<T> small = decay(-abs(x));
  return where(x < 0, small, 1) / (1 + small);
}

template <class T>
Lanes<T> cosh(Lanes<T> x) {
  const Lanes<T> half = scaled_exp(abs(x), 0.5);
  return half + 0.25 / half;
}

template <class T>
Lanes<T> sinh(Lanes<T> x) {
  const Lanes<T> grown = expm1(abs(x));
  return copysign(where(abs(x) > 20, scaled_exp(abs(x), 0.5), 0.5 * (grown + grown / (grown + 1))),
                  x);
}

/// What rounding took from `product`, which is `a * b`.
template <class T>
Lanes<T> product_error(Lanes<T> a, Lanes<T> b, Lanes<T> product) {
  if constexpr (has_fma) return fma(a, b, -product);
  // Halves of the digits multiply exactly.
  const auto high_half = [](Lanes<T> x) {
    constexpr int dropped = (std::numeric_limits<T>::digits + 1) / 2;
    return Lanes<T>::from_bits(x.bits() & -(typename Lanes<T>::Integer{1} << dropped));
  };
  const Lanes<T> a_high = high_half(a), a_low = a - a_high;
  const Lanes<T> b_high = high_half(b), b_low = b - b_high;
  return (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low;
}

/// `exp(-rate * x²)` for a rate of 1 or 1/2, corrected for the rounding of the square.
template <class T>
Lanes<T> bell(Lanes<T> x, double rate = 0.5) {
  const Lanes<T> scaled = -rate * x;
  const Lanes<T> power = scaled * x;
  const Exponential<T> result(power, product_error(scaled, x, power));
  return where(power < -Exponential<T>::normal_range, 0, result.within_normal_range());
}

/// A standard normal's probability above `x >= 0`, over `bell(x)`: a minimax fit, within 5.2e-8 up
/// to 14.5.
inline Lanes<float> tail_over_bell(Lanes<float> x) {
  const Lanes<float> t = 3 / (3 + x);
  return t * polynomial(t, 0.132956452, 0.133546353, 0.112636654, 0.119012662, -0.0511451908,
                        0.215592902, -0.268229208, 0.128071142, -0.0224417399);
}

/// The same for doubles: a Chebyshev fit, within 4e-17 up to 39.
inline Lanes<double> tail_over_bell(Lanes<double> x) {
  const Lanes<double> t = 5 / (5 + x);
  return t * polynomial(2 * t - 1, 0.15383860995001258, 0.13307650057801135, 0.09906112319399482,
                        0.06270663133425942, 0.03300407323410014, 0.013823727741295963,
                        0.004159013359513971, 0.0005986753538188945, -0.00015957387497823867,
                        -0.00010897981253917042, -1.1875173233472142e-05, 9.952570633006027e-06,
                        3.3363407219545358e-06, -7.962365483065155e-07, -5.540641888293904e-07,
                        6.749930407049264e-08, 8.688781452752917e-08, -8.75168319657115e-09,
                        -1.3335058678455143e-08, 2.1236548348478752e-09, 1.5260820835746365e-09,
                        -4.449877535432887e-10);
}

/// xsimd's loses half of a double's digits in the tail.
template <class T>
Lanes<T> erfc(Lanes<T> x) {
  const Lanes<T> tail = 2 * tail_over_bell(std::numbers::sqrt2 * abs(x)) * bell(x, 1);
  return where(x < 0, 2 - tail, tail);
}

template <class T>
Lanes<T> erf(Lanes<T> x) {
  // Up to 1, Taylor's series: the nth term is (-x²)^n x / (n! (2n + 1)).
  static constexpr auto terms = [] {
    std::array<double, 19> all{};
    double over_factorial = 1;
    for (int n = 1; n < 19; ++n) all[n] = (over_factorial /= -n) / (2 * n + 1);
    return all;
  }();
  const Lanes<T> near = limited(x, 1), square = near * near;
  Lanes<T> series = 0;
#pragma GCC unroll 20
  for (int n = std::same_as<T, float> ? 10 : 18; n > 0; --n) series = fma(series, square, terms[n]);
  const Lanes<T> small = fma(near, series * square, near) * (2 * std::numbers::inv_sqrtpi);
  return copysign(any(abs(x) > 1) ? where(abs(x) > 1, 1 - erfc(abs(x)), small) : small, x);
}

/// The probability that a standard normal is below `x`, accurate far into the lower tail.
template <class T>
Lanes<T> normal_cdf(Lanes<T> x) {
  const Lanes<T> tail = tail_over_bell(abs(x)) * bell(x);
  return where(x < 0, tail, 1 - tail);
}

/// Applies a function of doubles to each half of some floats.
Lanes<float> in_double(const auto& function, std::same_as<Lanes<float>> auto... arguments) {
  constexpr Size half = Lanes<double>::width;
  const auto from = [&]<Size First>(std::integral_constant<Size, First>) {
    const Lanes<double> result = function(Lanes<double>(
        __builtin_convertvector(part_of<First, half>(arguments.values), Lanes<double>::Values))...);
    return __builtin_convertvector(result.values, Vector<float, half>);
  };
  return Lanes<float>(concatenate(from(std::integral_constant<Size, 0>()),
                                  from(std::integral_constant<Size, half>())));
}

template <class T>
Lanes<T> pow(Lanes<T> base, Lanes<T> exponent) {
  using V = Lanes<T>;
  const auto exact = [&] {
    return each_lane([](double x, double p) { return std::pow(x, p); }, base, exponent);
  };
  if constexpr (std::same_as<T, double> && !has_fma) {
    return exact();
  } else if constexpr (std::same_as<T, double>) {
    const auto [high, low] = Logarithm<T>(base, 0).in_two_parts();
    const V product = exponent * high;
    const V quick =
        Exponential<T>::precisely(product, fma(exponent, low, fma(exponent, high, -product)));
    // A large exponent would magnify the logarithm's last error.
    const auto hard = !((base >= std::numeric_limits<T>::min()) & (base < V::infinity) &
                        (abs(exponent) <= 16) & (abs(product) < Exponential<T>::normal_range));
    return any(hard) ? where(hard, exact(), quick) : quick;
  } else {
    // A double has enough digits to spare for those that `exp` magnifies.
    const auto by_logarithm = [](auto x, auto p) {
      return Exponential<double>(limited(p * log_of_normal<double>(x, 0, 0), 200))
          .within_normal_range();
    };
    const V size = where(base == 0, where(exponent > 0, 0, V::infinity),
                         in_double(by_logarithm, abs(base), exponent));
    const auto is_whole = round(exponent) == exponent,
               is_even = 2 * round(exponent / 2) == exponent;
    const V quick = where((base < 0) & !is_whole, std::numeric_limits<T>::quiet_NaN(),
                          where(is_whole & !is_even, copysign(size, base), size));
    const auto hard =
        !((abs(base) < V::infinity) & (abs(exponent) < V::infinity) & (abs(exponent) > 0));
    return any(hard) ? where(hard, exact(), quick) : quick;
  }
}

}  // namespace spool::kernels

#pragma once

#include <spool/tensor/detail/gamma.hpp>
#include <spool/tensor/kernels/simd/lane_functions.hpp>

/// `lgamma` and its derivatives. Positive arguments of ordinary sizes go a vector at a time.
namespace spool::kernels {

/// From here on, the asymptotic series below have all the digits of a double.
inline constexpr double asymptotic_from = 12;

inline Lanes<double> log_gamma_of_positive(Lanes<double> x) {
  using V = Lanes<double>;
  const auto is_large = x >= asymptotic_from;
  // The rest is `lgamma(2 + t)` and the logarithm of the factors between that and x.
  const V whole = where(is_large, 2, round(x)), t = x - whole;
  V factors = where(whole == 0, x * (1 + x), where(whole == 1, x, 1));
  for (int next = 2; any(whole > V(next)); ++next)
    factors = factors * where(whole > V(next), t + V(next), 1);
  const V logarithm = log_of_normal<double>(where(is_large, x, factors), 0, 0);
  // A Chebyshev fit, within 1e-18.
  const V near_two =
      t * polynomial(t, 0.42278433509846713, 0.32246703342411326, -0.0673523010531981,
                     0.02058080842778038, -0.0073855510286719986, 0.002890510331034267,
                     -0.0011927539118428156, 0.0005096695154115458, -0.00022315475400520507,
                     9.945767355819498e-05, -4.49263133791557e-05, 2.0505590755833454e-05,
                     -9.438715099211532e-06, 4.38470440459836e-06, -2.0439048107029907e-06,
                     9.200527894968101e-07, -4.3252393445604814e-07, 2.78740805211359e-07,
                     -1.3219945666117874e-07);
  const V small = near_two + where(whole < 2, -logarithm, logarithm);
  if (!any(is_large)) return small;
  // Stirling's series, whose terms are B(2k) / (2k (2k - 1) x^(2k - 1)).
  const V u = 1 / x, tail = u * polynomial(u * u, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680,
                                           1.0 / 1188, -691.0 / 360360, 1.0 / 156);
  constexpr double log_root_of_turn = 0.91893853320467274;
  return where(is_large, fma(x - 0.5, logarithm - 1, tail + (log_root_of_turn - 0.5)), small);
}

/// The derivative of `lgamma` of an `order` from 1 to 4. It steps `x` up, and takes the asymptotic
/// series there.
inline Lanes<double> log_gamma_slope_of_positive(int order, Lanes<double> x) {
  using V = Lanes<double>;
  const auto power_of = [order](V base) {
    V power = base;
    for (int k = 1; k < order; ++k) power = power * base;
    return power;
  };
  const int steps = static_cast<int>(asymptotic_from) + 2 * (order - 1);
  const V far = x + steps, u = 1 / far;
  // Bernoulli's numbers B(2k) over (2k)!, times the rising powers of the order.
  static constexpr std::array bernoulli{1.0 / 12,         -1.0 / 720,     1.0 / 30240,
                                        -1.0 / 1209600,   1.0 / 47900160, -691.0 / 1307674368000,
                                        1.0 / 74724249600};
  V series = 0;
  for (int k = std::ssize(bernoulli); k-- > 0;)
    series = fma(series, u * u * ((order + 2 * k + 1) * (order + 2 * k + 2)), bernoulli[k]);
  V sum = power_of(u) * fma(series, order * u, 0.5);
  for (int k = steps; k-- > 0;) sum = sum + power_of(1 / (x + k));
  if (order == 1) return log_of_normal<double>(far, 0, 0) - sum;
  constexpr std::array signed_factorials{1, -2, 6};
  return (sum + power_of(u) * far / (order - 1)) * signed_factorials[order - 2];
}

template <class T>
Lanes<T> log_gamma_derivative(int order, Lanes<T> x) {
  const auto exact = [&] {
    return each_lane([order](double value) { return detail::log_gamma_derivative(order, value); },
                     x);
  };
  if (order > 4) return exact();
  const auto of_positive = [order](Lanes<double> at) {
    return order == 0 ? log_gamma_of_positive(at) : log_gamma_slope_of_positive(order, at);
  };
  auto hard = !((x > 1e-30) & (x < 1e30));
  Lanes<T> quick;
  if constexpr (std::same_as<T, float>) {
    quick = in_double(of_positive, where(hard, 1, x));
  } else {
    quick = of_positive(where(hard, 1, x));
    // Near its root, `digamma` would be a small difference of large terms.
    if (order == 1) hard = hard | (abs(quick) < 0.5);
  }
  return any(hard) ? where(hard, exact(), quick) : quick;
}

}  // namespace spool::kernels

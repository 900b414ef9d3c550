// The worst error of each vectorised function against the C library in a wider type. Run with
// --log_level=message, this prints the table of docs/accuracy.md.

#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/polygamma.hpp>
#include <fmt/format.h>

#include "support.hpp"

namespace {

struct Measured {
  const char* name;
  Tensor (*ours)(const Tensor&);
  long double (*exact)(long double);
  /// In units in the last place.
  double float_bound, double_bound;
};

long double logistic(long double x) { return 1 / (1 + std::exp(-x)); }
long double ramp(long double x) { return std::max(x, 0.0L) + std::log1p(std::exp(-std::abs(x))); }
long double gated(long double x, long double gate) { return gate == 0 ? 0 : x * gate; }

long double exact_erfinv(long double x) {
  return std::abs(x) < 1 ? boost::math::erf_inv(x) : std::abs(x) == 1 ? x * HUGE_VALL : NAN;
}

long double exact_polygamma(int order, long double x) {
  return std::isfinite(x) ? boost::math::polygamma(order, x) : order == 0 ? x : 0 / x;
}

const std::vector<Measured> measured{
    {"exp", exp, expl, 2, 2},
    {"expm1", expm1, expm1l, 3, 3},
    {"log", log, logl, 2, 2},
    {"log1p", log1p, log1pl, 2, 2},
    {"sqrt", sqrt, sqrtl, 1, 1},
    {"rsqrt", rsqrt, [](long double x) { return 1 / sqrtl(x); }, 2, 2},
    {"sin", sin, sinl, 4, 4},
    {"cos", cos, cosl, 4, 4},
    {"tan", tan, tanl, 4, 4},
    {"asin", asin, asinl, 4, 4},
    {"acos", acos, acosl, 4, 4},
    {"atan", atan, atanl, 4, 4},
    {"sinh", sinh, sinhl, 4, 4},
    {"cosh", cosh, coshl, 4, 4},
    {"tanh", tanh, tanhl, 4, 4},
    {"erf", erf, erfl, 4, 4},
    {"erfc", erfc, erfcl, 16, 16},
    {"erfinv", erfinv, exact_erfinv, 8, 8},
    {"lgamma", [](const Tensor& x) { return lgamma(abs(x)); },
     [](long double x) { return lgammal(fabsl(x)); }, 2, 16},
    {"digamma", [](const Tensor& x) { return digamma(clamp_min(abs(x), 2)); },
     [](long double x) { return exact_polygamma(0, fabsl(x) < 2 ? 2 : fabsl(x)); }, 2, 16},
    {"polygamma(2, x)", [](const Tensor& x) { return polygamma(2, clamp_min(abs(x), 0.5)); },
     [](long double x) { return exact_polygamma(2, fabsl(x) < 0.5 ? 0.5 : fabsl(x)); }, 2, 32},
    {"pow(x, 1.75)", [](const Tensor& x) { return pow(x, 1.75); },
     [](long double x) { return powl(x, 1.75); }, 1, 1},
    {"pow(x, -5)", [](const Tensor& x) { return pow(x, -5); },
     [](long double x) { return powl(x, -5); }, 1, 1},
    {"pow(1.5, x)", [](const Tensor& x) { return pow(1.5, x); },
     [](long double x) { return powl(1.5, x); }, 1, 1},
    {"atan2(x, 3)", [](const Tensor& x) { return atan2(x, 3); },
     [](long double x) { return atan2l(x, 3); }, 4, 4},
    {"atan2(-3, x)", [](const Tensor& x) { return atan2(-3, x); },
     [](long double x) { return atan2l(-3, x); }, 4, 4},
    {"x % 0.875", [](const Tensor& x) { return abs(x) % 0.875; },
     [](long double x) { return fmodl(fabsl(x), 0.875); }, 0, 0},
    {"floor", floor, floorl, 0, 0},
    {"ceil", ceil, ceill, 0, 0},
    {"round", round, nearbyintl, 0, 0},
    {"sigmoid", sigmoid, logistic, 4, 4},
    {"softplus", softplus, ramp, 4, 4},
    {"logsigmoid", logsigmoid, [](long double x) { return -ramp(-x); }, 4, 4},
    {"silu", silu, [](long double x) { return gated(x, logistic(x)); }, 8, 8},
    {"mish", mish, [](long double x) { return gated(x, tanhl(ramp(x))); }, 8, 8},
    {"gelu", gelu,
     [](long double x) { return gated(x, erfcl(-x / std::numbers::sqrt2_v<long double>) / 2); }, 16,
     16}};

/// Every exponent, the ranges in which the functions bend or overflow, and the special values.
template <class T>
std::vector<T> arguments() {
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  std::mt19937_64 random(0);
  std::vector<T> values{0,
                        1,
                        0.5,
                        1.5,
                        Limits::infinity(),
                        Limits::quiet_NaN(),
                        Limits::max(),
                        Limits::min(),
                        Limits::denorm_min()};
  for (int i = 0; i < 4000; ++i) {
    values.push_back(std::bit_cast<T>(static_cast<Bits>(random())));
    for (const T range : {1, 15, 110, 750})
      values.push_back(std::uniform_real_distribution<T>(0, range)(random));
  }
  for (int turn = 1; turn < 300; ++turn)
    values.push_back(static_cast<T>(turn * std::numbers::pi_v<long double> / 2));
  for (const T value : std::vector(values)) values.push_back(-value);
  // In order, so that a vector's lanes are alike and no slow lane drags the rest onto a safer path.
  std::ranges::sort(values, {}, [](T value) { return std::bit_cast<Bits>(value); });
  return values;
}

template <class T>
std::pair<double, double> worst_error(const Measured& function) {
  using Limits = std::numeric_limits<T>;
  static const std::vector<T> inputs = arguments<T>();
  const std::vector<T> results = function.ours(tensor(inputs)).template to_vector<T>();
  std::pair<double, double> worst;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const long double exact = function.exact(inputs[i]);
    if (results[i] == static_cast<T>(exact) || (std::isnan(results[i]) && std::isnan(exact)))
      continue;
    // The gates' tails give zero a little before the smallest normal number.
    if (results[i] == 0 && std::abs(exact) < 1024 * Limits::min() && inputs[i] * inputs[i] > 1)
      continue;
    const long double unit =
        std::ldexp(1.0L, std::ilogb(std::max<long double>(std::abs(exact), Limits::min())) -
                             Limits::digits + 1);
    worst = std::max<std::pair<double, double>>(
        worst,
        {std::fmin(static_cast<double>(std::abs(results[i] - exact) / unit), inf), inputs[i]});
  }
  return worst;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(accuracy)

BOOST_AUTO_TEST_CASE(vectorised_functions_stay_within_a_few_ulps) {
  for (const Measured& function : measured) {
    const auto [in_float, float_at] = worst_error<float>(function);
    const auto [in_double, double_at] = worst_error<double>(function);
    BOOST_TEST_MESSAGE(
        fmt::format("| `{}` | {:.1f} | {:.1f} |", function.name, in_float, in_double));
    BOOST_TEST(in_float <= function.float_bound,
               function.name << " is off by " << in_float << " in f32 at " << float_at);
    BOOST_TEST(in_double <= function.double_bound,
               function.name << " is off by " << in_double << " in f64 at " << double_at);
  }
}

BOOST_AUTO_TEST_SUITE_END()

// Gamma, and the distributions that are made of its variables.

#include <cfloat>
#include <numbers>

#include <spool/distributions/continuous.hpp>
#include <spool/distributions/detail/parameters.hpp>

namespace spool::distributions {

using detail::as_result;
using detail::for_each_sample;
using detail::in_widest;
using detail::require_everywhere;

namespace {

/// Marsaglia and Tsang's rejection method, for `a` of 1 or more. Each round takes 95% or more.
Tensor gamma_variables(const Tensor& a, Generator& generator) {
  const Tensor d = a - 1.0 / 3, c = rsqrt(9 * d);
  Tensor result = a, is_pending = isfinite(a) & (d > 0);
  while (primitives::holds_anywhere(is_pending)) {
    // The test is written in `log1p`, so that it keeps its digits when `a` is large.
    const Tensor z = randn_like(a, generator), t = c * z;
    const Tensor bound = square(z) / 2 + d * (3 * log1p(t) - t * (3 + t * (3 + t)));
    const Tensor is_taken = is_pending & (log1p(-rand_like(a, generator)) < bound);
    result = where(is_taken, d * square(1 + t) * (1 + t), result);
    is_pending = is_pending & !is_taken;
  }
  return result;
}

/// How a variable `x` moves with `a` while its quantile stays: the derivative of the tail's mass,
/// over the density. That is an integral along the nearer tail, in `u = log(t / x)`, which the
/// trapezoid rule takes to about seven digits after a double-exponential change of variable.
Tensor slope_at_fixed_quantile(const Tensor& x, const Tensor& a) {
  const Tensor level = log(x) - digamma(a), fixed_x = detail::value_of(x),
               gap = fixed_x - detail::value_of(a);
  const Tensor reach = where(gap > 0, 1, -1) / (abs(gap) + 1.5 * sqrt(fixed_x));
  constexpr double step = 0.2;
  Tensor total = zeros_like(x);
  for (int node = -14; node <= 18; ++node) {
    const double s = step * node, distance = std::exp(s - std::exp(-s));
    const Tensor u = reach * distance;
    total += (level + u) * exp(a * u - x * expm1(u)) * (step * distance * (1 + std::exp(-s)));
  }
  return x * reach * total;
}

/// Of variables with a rate of 1. One for `a` is one for `a + 1`, times a uniform's root; in
/// logarithms that product cannot vanish.
Tensor log_gamma_variables(const Tensor& a, Generator& generator) {
  const Tensor above = a + 1;
  const Tensor x =
      detail::record_pointwise("Gamma.rsample", gamma_variables(detail::value_of(above), generator),
                               wrt(above, [above](const Tensor& dy, const Tensor& y) {
                                 return dy * slope_at_fixed_quantile(y, above);
                               }));
  return log(x) + log1p(-rand_like(a, generator)) / a;
}

/// A sample of 0, or a share of 1, would have no finite `log_prob`, so each is moved inside. The
/// backward functions take the moved value for the true one, which keeps the gradient of its
/// logarithm right.
Tensor above_zero(const Tensor& x) {
  return clamp_min(x, x.dtype() == DType::f64 ? DBL_MIN : FLT_MIN);
}

Tensor inside_unit(const Tensor& x) {
  return clamp_max(above_zero(x), 1 - (x.dtype() == DType::f64 ? DBL_EPSILON : FLT_EPSILON) / 2);
}

Tensor from_logarithm(const Tensor& logarithm, Tensor (*inside)(const Tensor&)) {
  return detail::record_pointwise(
      "exp", inside(exp(detail::value_of(logarithm))),
      wrt(logarithm, [](const Tensor& dy, const Tensor& y) { return dy * y; }));
}

// The usual formulas are differences of terms near `a * log(a)`, which cancel. These are in terms
// that stay small, by Stirling's series for a large `a`, and take the widest floats.

constexpr double large = 100;

/// `a log(a) - a - lgamma(a)`.
Tensor stirling_rest(const Tensor& a) {
  const Tensor low = where(a > large, 1, a), high = where(a > large, a, large), t = 1 / high;
  return where(a > large,
               log(high / (2 * std::numbers::pi)) / 2 -
                   t * (1.0 / 12 - square(t) * (1.0 / 360 - square(t) / 1260)),
               low * log(low) - low - lgamma(low));
}

/// At a rate of 1.
Tensor gamma_entropy(const Tensor& a) {
  const Tensor low = where(a > large, 1, a), high = where(a > large, a, large), t = 1 / high;
  const Tensor series =
      t * (1.0 / 3 + t * (1.0 / 12 + t * (1.0 / 90 - t * (1.0 / 120 + t * (1.0 / 210 - t / 252)))));
  return where(a > large, log(2 * std::numbers::pi * std::numbers::e * high) / 2 - series,
               low + lgamma(low) + (1 - low) * digamma(low));
}

/// For `x` that is not negative. It is measured from a point near the mean, if the density is
/// narrow.
Tensor gamma_log_density(const Tensor& a, const Tensor& rate, const Tensor& x) {
  const Tensor origin = detail::value_of(where(a > large, a, 1) / rate), ratio = rate * origin / a;
  return xlogy(a - 1, x / origin) - rate * (x - origin) +
         (a * (log(ratio) - (ratio - 1)) - log(origin) + stirling_rest(a));
}

/// `ratio` is that of the means of `p` and `q`, which have these concentrations.
Tensor gamma_divergence(const Tensor& p, const Tensor& q, const Tensor& ratio) {
  return stirling_rest(p) - stirling_rest(q) + (p - q) * (digamma(p) - log(p)) +
         q * ((ratio - 1) - log(ratio));
}

/// Of shares that add up to 1.
Tensor dirichlet_log_density(const Tensor& alphas, const Tensor& shares) {
  const Tensor total = sum(alphas, -1, {.keepdim = true}), is_outside = (shares < 0) | (shares > 1);
  return where(any(is_outside, -1), -HUGE_VAL,
               sum(gamma_log_density(alphas, total, where(is_outside, 1, shares)), -1) -
                   stirling_rest(squeeze(total, -1)));
}

/// The logarithm of 1 over the peak of Student's density, with `2 a` degrees of freedom.
Tensor log_width_of_t(const Tensor& a) {
  return std::log(2 * std::numbers::pi) / 2 + 0.5 - (a + 0.5) * log1p(0.5 / a) +
         stirling_rest(a + 0.5) - stirling_rest(a);
}

Tensor as_pairs(const Operand& alpha, const Operand& beta) {
  const auto [first, second] = detail::both_parameters("Beta", alpha, beta);
  require_everywhere((first > 0) & (second > 0), "Beta", "the concentrations must be positive");
  return stack({first, second}, -1);
}

}  // namespace

Gamma::Gamma(const Operand& alpha, const Operand& beta) {
  std::tie(concentration, rate) = detail::both_parameters("Gamma", alpha, beta);
  require_everywhere((concentration > 0) & (rate > 0), "Gamma",
                     "the concentration and the rate must be positive");
}

Tensor Gamma::rsample(const Shape& shape, Generator& generator) const {
  return from_logarithm(
      log_gamma_variables(for_each_sample(shape, concentration), generator) - log(rate),
      above_zero);
}

Tensor Gamma::log_prob(const Tensor& x) const {
  const Tensor is_outside = x < 0;
  const Tensor inside = gamma_log_density(in_widest(concentration), in_widest(rate),
                                          in_widest(where(is_outside, 1, x)));
  return as_result(where(is_outside, -HUGE_VAL, inside), rate, x);
}

Tensor Gamma::entropy() const {
  return to(gamma_entropy(in_widest(concentration)) - log(in_widest(rate)), rate.dtype());
}

Tensor kl_divergence(const Gamma& p, const Gamma& q) {
  const Tensor a = in_widest(p.concentration), b = in_widest(q.concentration);
  return as_result(gamma_divergence(a, b, (a / p.rate) / (b / q.rate)), p.rate, q.rate);
}

Dirichlet::Dirichlet(const Tensor& alphas) : concentration(detail::as_floating(alphas)) {
  detail::require_rank("Dirichlet", alphas, 1);
  require_everywhere(concentration > 0, "Dirichlet", "the concentrations must be positive");
}

Tensor Dirichlet::rsample(const Shape& shape, Generator& generator) const {
  return from_logarithm(
      log_softmax(log_gamma_variables(for_each_sample(shape, concentration), generator)),
      inside_unit);
}

Tensor Dirichlet::log_prob(const Tensor& x) const {
  detail::require_last_size("Dirichlet.log_prob", x, concentration.size(-1));
  const Tensor alphas = in_widest(concentration), shares = in_widest(x),
               excess = sum(shares, -1) - 1;
  // The gradient off the simplex is the usual formula's. In f32, rounding must not move the value.
  const Tensor off_simplex = x.dtype() == DType::f64 ? excess : excess - detail::value_of(excess);
  const Tensor density = dirichlet_log_density(alphas, shares) + sum(alphas, -1) * off_simplex;
  const double tolerance = detail::is_narrow(x.dtype()) ? 1e-2 : 1e-4;
  return as_result(where(abs(excess) > tolerance, -HUGE_VAL, density), concentration, x);
}

Tensor Dirichlet::entropy() const {
  const Tensor alphas = in_widest(concentration), total = sum(alphas, -1);
  return to(sum(gamma_entropy(alphas), -1) - gamma_entropy(total) -
                (alphas.size(-1) - 1) * digamma(total),
            concentration.dtype());
}

// The shares of Gamma variables are independent of their sum.
Tensor kl_divergence(const Dirichlet& p, const Dirichlet& q) {
  detail::require_last_size("kl_divergence", q.concentration, p.concentration.size(-1));
  const Tensor a = in_widest(p.concentration), b = in_widest(q.concentration);
  const Tensor all_a = sum(a, -1, {.keepdim = true}), all_b = sum(b, -1, {.keepdim = true});
  return as_result(sum(gamma_divergence(a, b, (a / all_a) / (b / all_b)), -1) -
                       squeeze(gamma_divergence(all_a, all_b, ones_like(all_a)), -1),
                   p.concentration, q.concentration);
}

Beta::Beta(const Operand& alpha, const Operand& beta) : base(as_pairs(alpha, beta)) {}

Tensor Beta::rsample(const Shape& shape, Generator& generator) const {
  const Tensor both = log_gamma_variables(for_each_sample(shape, base.concentration), generator);
  const Tensor odds = select(both, -1, 0) - select(both, -1, 1);
  return detail::record_pointwise(
      "sigmoid", inside_unit(sigmoid(detail::value_of(odds))),
      wrt(odds, [](const Tensor& dy, const Tensor& y) { return dy * y * (1 - y); }));
}

Tensor Beta::log_prob(const Tensor& x) const {
  const Tensor share = in_widest(x);
  return as_result(
      dirichlet_log_density(in_widest(base.concentration), stack({share, 1 - share}, -1)),
      base.concentration, x);
}

Tensor Beta::entropy() const { return base.entropy(); }

Tensor kl_divergence(const Beta& p, const Beta& q) { return kl_divergence(p.base, q.base); }

StudentT::StudentT(const Operand& freedom, const Operand& centre, const Operand& spread) {
  // A number takes the dtype of whichever of the others is a tensor.
  const Tensor like = detail::both_parameters("StudentT", freedom, centre).first,
               all = detail::both_parameters("StudentT", like, spread).first;
  df = detail::both_parameters("StudentT", freedom, all).first;
  loc = detail::both_parameters("StudentT", centre, all).first;
  scale = detail::both_parameters("StudentT", spread, all).first;
  require_everywhere((df > 0) & isfinite(df) & (scale > 0), "StudentT",
                     "the degrees of freedom must be positive and finite, and the scale positive");
}

Tensor StudentT::rsample(const Shape& shape, Generator& generator) const {
  const Tensor half = for_each_sample(shape, df / 2);
  const Tensor log_spread = (log(half) - log_gamma_variables(half, generator)) / 2;
  return loc + scale * randn_like(half, generator) * exp(log_spread);
}

Tensor StudentT::log_prob(const Tensor& x) const {
  // Far out, the square would overflow.
  const Tensor distance = (x - loc) / (scale * sqrt(df)), near = clamp(distance, -1e15, 1e15);
  return -(df + 1) * (log1p(square(near)) / 2 + log(clamp_min(abs(distance) / 1e15, 1))) -
         (to(log_width_of_t(in_widest(df) / 2), df.dtype()) + log(scale));
}

Tensor StudentT::entropy() const {
  const Tensor half = in_widest(df) / 2;
  return to((half + 0.5) * (digamma(half + 0.5) - digamma(half)) + log_width_of_t(half),
            df.dtype()) +
         log(scale);
}

}  // namespace spool::distributions

// Gamma, and the distributions of its variables' shares.

#include <cfloat>

#include <spool/distributions/continuous.hpp>
#include <spool/distributions/detail/parameters.hpp>

namespace spool::distributions {

using detail::for_each_sample;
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
  const Tensor x = record("Gamma.rsample", gamma_variables(detail::value_of(above), generator),
                          wrt(above, [above](const Tensor& dy, const Tensor& y) {
                            return dy * slope_at_fixed_quantile(y, above);
                          }));
  return log(x) + log1p(-rand_like(a, generator)) / a;
}

/// A sample of 0 would have no finite `log_prob`.
Tensor above_zero(const Tensor& x) {
  return clamp_min(x, x.dtype() == DType::f64 ? DBL_MIN : FLT_MIN);
}

Tensor log_normalizer(const Tensor& alphas) {
  return sum(lgamma(alphas), -1) - lgamma(sum(alphas, -1));
}

/// The mean of each `log(x)`.
Tensor mean_logarithms(const Tensor& alphas) {
  return digamma(alphas) - digamma(sum(alphas, -1, {.keepdim = true}));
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
  return above_zero(exp(log_gamma_variables(for_each_sample(shape, concentration), generator)) /
                    rate);
}

Tensor Gamma::log_prob(const Tensor& x) const {
  const Tensor is_outside = x < 0, y = where(is_outside, 1, x);
  return where(
      is_outside, -HUGE_VAL,
      xlogy(concentration - 1, y) - rate * y + (concentration * log(rate) - lgamma(concentration)));
}

Tensor Gamma::entropy() const {
  return concentration - log(rate) + lgamma(concentration) +
         (1 - concentration) * digamma(concentration);
}

Tensor kl_divergence(const Gamma& p, const Gamma& q) {
  return q.concentration * log(p.rate / q.rate) + lgamma(q.concentration) -
         lgamma(p.concentration) + (p.concentration - q.concentration) * digamma(p.concentration) +
         (q.rate / p.rate - 1) * p.concentration;
}

Dirichlet::Dirichlet(const Tensor& alphas) : concentration(detail::as_floating(alphas)) {
  detail::require_rank("Dirichlet", alphas, 1);
  require_everywhere(concentration > 0, "Dirichlet", "the concentrations must be positive");
}

Tensor Dirichlet::rsample(const Shape& shape, Generator& generator) const {
  const Tensor shares =
      above_zero(softmax(log_gamma_variables(for_each_sample(shape, concentration), generator)));
  return clamp_max(shares, 1 - (shares.dtype() == DType::f64 ? DBL_EPSILON : FLT_EPSILON) / 2);
}

Tensor Dirichlet::log_prob(const Tensor& x) const {
  detail::require_last_size("Dirichlet.log_prob", x, concentration.size(-1));
  const Tensor is_outside = (x < 0) | (x > 1);
  return where(
      any(is_outside, -1), -HUGE_VAL,
      sum(xlogy(concentration - 1, where(is_outside, 1, x)), -1) - log_normalizer(concentration));
}

Tensor Dirichlet::entropy() const {
  return log_normalizer(concentration) -
         sum((concentration - 1) * mean_logarithms(concentration), -1);
}

Tensor kl_divergence(const Dirichlet& p, const Dirichlet& q) {
  detail::require_last_size("kl_divergence", q.concentration, p.concentration.size(-1));
  return log_normalizer(q.concentration) - log_normalizer(p.concentration) +
         sum((p.concentration - q.concentration) * mean_logarithms(p.concentration), -1);
}

Beta::Beta(const Operand& alpha, const Operand& beta) : base(as_pairs(alpha, beta)) {}

Tensor Beta::rsample(const Shape& shape, Generator& generator) const {
  return select(base.rsample(shape, generator), -1, 0);
}

Tensor Beta::log_prob(const Tensor& x) const { return base.log_prob(stack({x, 1 - x}, -1)); }

Tensor Beta::entropy() const { return base.entropy(); }

Tensor kl_divergence(const Beta& p, const Beta& q) { return kl_divergence(p.base, q.base); }

}  // namespace spool::distributions

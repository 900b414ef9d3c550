#include <spool/distributions/detail/parameters.hpp>
#include <spool/distributions/discrete.hpp>

namespace spool::distributions {
namespace {

/// The two methods meet here.
constexpr double least_large_rate = 10;

Tensor log_chance_of(const Tensor& count, const Tensor& rate) {
  return xlogy(count, rate) - rate - lgamma(count + 1);
}

/// Counts how many of the running totals of the chances lie below a uniform number.
Tensor small_counts(const Tensor& rate, Generator& generator) {
  Tensor chance = exp(-rate), left = rand_like(rate, generator) - chance, count = zeros_like(rate);
  // Rounding may leave the total just short of 1, and 64 has a chance below 1e-29.
  for (int k = 1; k < 64 && (k % 4 != 0 || primitives::holds_anywhere(left >= 0)); ++k) {
    count += left >= 0;
    chance *= rate / k;
    left -= chance;
  }
  return count;
}

/// Hörmann's transformed rejection (1993). Each round takes three in four, or more.
Tensor large_counts(const Tensor& rate, Tensor is_pending, Generator& generator) {
  // Without `vmap`, each further round can be given only those that are left.
  const bool can_narrow = detail::open_levels.empty() && detail::batch_in(rate) == nullptr;
  const Tensor b = 0.931 + 2.53 * sqrt(rate), a = -0.059 + 0.02483 * b;
  const Tensor height = 1.1239 + 1.1328 / (b - 3.4);
  Tensor result = rate;
  while (primitives::holds_anywhere(is_pending)) {
    const Tensor u = rand_like(rate, generator) - 0.5, v = rand_like(rate, generator);
    const Tensor margin = 0.5 - abs(u), count = floor((2 * a / margin + b) * u + rate + 0.43);
    // Those that pass this first test need no density, which a huge rate would round away.
    const Tensor is_central = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2));
    const Tensor is_under =
        log(v * height / (a / square(margin) + b)) <= log_chance_of(count, rate);
    const Tensor is_taken = is_pending & (count >= 0) & (is_central | is_under);
    result = where(is_taken, count, result);
    is_pending = is_pending & !is_taken;
    if (can_narrow && rate.numel() > 256) {
      const Tensor left = rate[is_pending];
      return with_slice(result, {is_pending}, large_counts(left, left > 0, generator));
    }
  }
  return result;
}

}  // namespace

Poisson::Poisson(const Operand& mean) : rate(detail::one_parameter("Poisson", mean)) {
  detail::require_everywhere((rate >= 0) & isfinite(rate), "Poisson",
                             "the rate must be finite, and 0 or more");
}

Tensor Poisson::sample(const Shape& shape, Generator& generator) const {
  const Tensor rates = detail::for_each_sample(shape, detail::in_widest(detail::value_of(rate)));
  const Tensor is_large = (rates >= least_large_rate) & isfinite(rates);
  const Tensor small = small_counts(where(is_large, 0, rates), generator);
  return to(primitives::holds_anywhere(is_large)
                ? where(is_large, large_counts(rates, is_large, generator), small)
                : small,
            rate.dtype());
}

Tensor Poisson::log_prob(const Tensor& x) const {
  const Tensor count = detail::in_widest(x), wide = detail::in_widest(rate);
  const Tensor is_outside =
      (count < 0) | (count > floor(count)) | isinf(count) | ((wide == 0) & (count > 0));
  // A rate of 0 stays out of the logarithm, where it would spoil the gradient.
  const Tensor inside = where(is_outside, 0, count);
  const Tensor chance = inside * log(where(inside == 0, 1, wide)) - wide - lgamma(inside + 1);
  return detail::as_result(where(is_outside, -HUGE_VAL, chance), rate, x);
}

Tensor kl_divergence(const Poisson& p, const Poisson& q) {
  const Tensor a = detail::in_widest(p.rate), b = detail::in_widest(q.rate);
  return detail::as_result(xlogy(a, a) - xlogy(a, b) + b - a, p.rate, q.rate);
}

}  // namespace spool::distributions

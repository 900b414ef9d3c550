#include <spool/distributions/detail/parameters.hpp>
#include <spool/distributions/discrete.hpp>

namespace spool::distributions {
namespace {

/// At 0 its gradient is 0, so that an outcome which cannot happen spoils no other's.
Tensor log_of_chance(const Tensor& p) { return where(p == 0, -HUGE_VAL, log(where(p == 0, 1, p))); }

/// `chance * logarithm`, where a chance of 0 wins over an infinity.
Tensor weighed(const Tensor& chance, const Tensor& logarithm) {
  return chance * where((chance == 0) & !isfinite(logarithm), 0, logarithm);
}

void require_classes(const Tensor& x) {
  if (x.rank() == 0 || x.size(-1) == 0)
    detail::fail("Categorical: {} is not [..., classes]", x.shape());
}

Tensor divergence_term(const Tensor& log_p, const Tensor& log_q) {
  return weighed(exp(log_p), log_p - log_q);
}

}  // namespace

Bernoulli Bernoulli::from_logits(const Tensor& logits) {
  return {logsigmoid(logits), logsigmoid(-logits)};
}

Bernoulli Bernoulli::from_probs(const Tensor& probabilities) {
  const Tensor p = detail::as_floating(probabilities);
  detail::require_everywhere((p >= 0) & (p <= 1), "Bernoulli", "a probability must be in [0, 1]");
  return {log_of_chance(p), where(p == 1, -HUGE_VAL, log1p(-where(p == 1, 0, p)))};
}

Tensor Bernoulli::sample(const Shape& shape, Generator& generator) const {
  return bernoulli(detail::for_each_sample(shape, exp(detail::value_of(log_one))), generator);
}

Tensor Bernoulli::log_prob(const Tensor& x) const {
  return where((x < 0) | (x > 1), -HUGE_VAL, weighed(x, log_one) + weighed(1 - x, log_zero));
}

Tensor Bernoulli::entropy() const {
  return -(weighed(exp(log_one), log_one) + weighed(exp(log_zero), log_zero));
}

Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q) {
  return divergence_term(p.log_one, q.log_one) + divergence_term(p.log_zero, q.log_zero);
}

Categorical Categorical::from_logits(const Tensor& logits) {
  require_classes(logits);
  return {log_softmax(detail::as_floating(logits))};
}

Categorical Categorical::from_probs(const Tensor& probabilities) {
  require_classes(probabilities);
  const Tensor p = detail::as_floating(probabilities);
  detail::require_everywhere(p >= 0, "Categorical", "a probability must be 0 or more");
  const Tensor largest = amax(detail::value_of(p), -1, {.keepdim = true});
  detail::require_everywhere(largest > 0, "Categorical",
                             "each sum of probabilities must be positive");
  // Even a class that cannot happen takes from the others' shares as it grows.
  const Tensor shares = p / largest;
  const Tensor beside_largest = shares - one_hot(argmax(detail::value_of(p), -1), p.size(-1));
  return {log_of_chance(shares) - log1p(sum(beside_largest, -1, {.keepdim = true}))};
}

// By the running totals, so that many samples do not each cost a pass over the classes.
Tensor Categorical::sample(const Shape& shape, Generator& generator) const {
  const Tensor totals = cumsum(exp(to(detail::value_of(log_probabilities),
                                      detail::widest_float(log_probabilities.device()))),
                               -1);
  const Tensor whole = slice(totals, -1, -1);
  detail::require_everywhere(whole > 0, "Categorical",
                             "each sum of probabilities must be positive");
  const Tensor points =
      (1 - rand_like(broadcast_to(whole, detail::resized(whole.shape(), -1, shape.numel())),
                     generator)) *
      whole;
  const Tensor classes = searchsorted(totals, points);
  return reshape(permute(classes, detail::prefixed(classes.rank() - 1,
                                                   detail::axes_but(classes.rank() - 1, {}))),
                 detail::for_each_sample(shape, squeeze(whole, -1)).shape());
}

Tensor Categorical::log_prob(const Tensor& x) const {
  const Size classes = log_probabilities.size(-1);
  primitives::check_indices("Categorical.log_prob", x, classes);
  const Shape batch = detail::spliced(log_probabilities.shape(), log_probabilities.rank() - 1, {});
  detail::checked_broadcast("Categorical.log_prob", x.shape(), batch);
  return flatten(log_probabilities)
      [reshape(detail::DeviceOf(log_probabilities).arange(batch.numel()), batch) * classes + x];
}

Tensor Categorical::entropy() const {
  return -sum(weighed(exp(log_probabilities), log_probabilities), -1);
}

Tensor kl_divergence(const Categorical& p, const Categorical& q) {
  if (p.log_probabilities.size(-1) != q.log_probabilities.size(-1))
    detail::fail("kl_divergence: there are {} classes and {}", p.log_probabilities.size(-1),
                 q.log_probabilities.size(-1));
  return sum(divergence_term(p.log_probabilities, q.log_probabilities), -1);
}

}  // namespace spool::distributions

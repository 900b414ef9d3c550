// The distributions that shift and stretch a fixed one.

#include <numbers>

#include <spool/distributions/continuous.hpp>
#include <spool/distributions/detail/parameters.hpp>

namespace spool::distributions {

using detail::for_each_sample;
using detail::require_everywhere;

namespace {

double log_root_of_two_pi() { return std::log(2 * std::numbers::pi) / 2; }

Tensor log_volume(const MultivariateNormal& p) {
  return sum(log(diagonal(p.scale_tril, 0, -2, -1)), -1);
}

/// The sum of the squares of `[..., n, k]`, in the units of `p`.
Tensor whitened_squares(const MultivariateNormal& p, const Tensor& columns) {
  return sum(square(linalg::solve_triangular(p.scale_tril, columns)), {-2, -1});
}

}  // namespace

Normal::Normal(const Operand& mean, const Operand& deviation) {
  std::tie(loc, scale) = detail::both_parameters("Normal", mean, deviation);
  require_everywhere(scale > 0, "Normal", "the scale must be positive");
}

Tensor Normal::rsample(const Shape& shape, Generator& generator) const {
  return loc + scale * randn_like(for_each_sample(shape, loc), generator);
}

Tensor Normal::log_prob(const Tensor& x) const {
  return -0.5 * square((x - loc) / scale) - (log(scale) + log_root_of_two_pi());
}

Tensor Normal::entropy() const { return log(scale) + (0.5 + log_root_of_two_pi()); }

Tensor kl_divergence(const Normal& p, const Normal& q) {
  const Tensor ratio = p.scale / q.scale;
  return (square(ratio) + square((p.loc - q.loc) / q.scale) - 1) / 2 - log(ratio);
}

Tensor LogNormal::rsample(const Shape& shape, Generator& generator) const {
  return exp(base.rsample(shape, generator));
}

Tensor LogNormal::log_prob(const Tensor& x) const {
  const Tensor is_outside = x <= 0, y = log(where(is_outside, 1, x));
  return where(is_outside, -HUGE_VAL, base.log_prob(y) - y);
}

Tensor LogNormal::entropy() const { return base.entropy() + base.loc; }

Tensor kl_divergence(const LogNormal& p, const LogNormal& q) {
  return kl_divergence(p.base, q.base);
}

Laplace::Laplace(const Operand& centre, const Operand& spread) {
  std::tie(loc, scale) = detail::both_parameters("Laplace", centre, spread);
  require_everywhere(scale > 0, "Laplace", "the scale must be positive");
}

// It is the difference of two exponential variables.
Tensor Laplace::rsample(const Shape& shape, Generator& generator) const {
  const Tensor first = rand_like(for_each_sample(shape, loc), generator);
  return loc + scale * log((1 - first) / (1 - rand_like(first, generator)));
}

Tensor Laplace::log_prob(const Tensor& x) const { return -abs(x - loc) / scale - log(2 * scale); }

Tensor Laplace::entropy() const { return 1 + log(2 * scale); }

Tensor kl_divergence(const Laplace& p, const Laplace& q) {
  const Tensor ratio = p.scale / q.scale, gap = abs(p.loc - q.loc);
  return gap / q.scale + ratio * exp(-gap / p.scale) - log(ratio) - 1;
}

Cauchy::Cauchy(const Operand& centre, const Operand& spread) {
  std::tie(loc, scale) = detail::both_parameters("Cauchy", centre, spread);
  require_everywhere(scale > 0, "Cauchy", "the scale must be positive");
}

Tensor Cauchy::rsample(const Shape& shape, Generator& generator) const {
  const Tensor angle = std::numbers::pi * (rand_like(for_each_sample(shape, loc), generator) - 0.5);
  return loc + scale * tan(angle);
}

Tensor Cauchy::log_prob(const Tensor& x) const {
  return log(scale / std::numbers::pi) - 2 * log(hypot(x - loc, scale));
}

Tensor Cauchy::entropy() const { return log(4 * std::numbers::pi * scale); }

Tensor kl_divergence(const Cauchy& p, const Cauchy& q) {
  const auto relative_square = [&](const Tensor& gap) { return (gap / p.scale) * (gap / q.scale); };
  return log1p((relative_square(p.scale - q.scale) + relative_square(p.loc - q.loc)) / 4);
}

Uniform::Uniform(const Operand& from, const Operand& below) {
  std::tie(low, high) = detail::both_parameters("Uniform", from, below);
  require_everywhere(low < high, "Uniform", "each low must be below its high");
}

Tensor Uniform::rsample(const Shape& shape, Generator& generator) const {
  const Tensor x = low + (high - low) * rand_like(for_each_sample(shape, low), generator);
  // Rounding may reach the end, which has no density.
  return where(x < high, x, low);
}

Tensor Uniform::log_prob(const Tensor& x) const {
  // The density is flat, which is not the same as unrelated to `x`.
  return where((x < low) | (x >= high), -HUGE_VAL, 0 * x - log(high - low));
}

Tensor Uniform::entropy() const { return log(high - low); }

Tensor kl_divergence(const Uniform& p, const Uniform& q) {
  return where((p.low < q.low) | (p.high > q.high), HUGE_VAL, q.entropy() - p.entropy());
}

Exponential::Exponential(const Operand& events_in_unit)
    : rate(detail::one_parameter("Exponential", events_in_unit)) {
  require_everywhere(rate > 0, "Exponential", "the rate must be positive");
}

Tensor Exponential::rsample(const Shape& shape, Generator& generator) const {
  return -log1p(-rand_like(for_each_sample(shape, rate), generator)) / rate;
}

Tensor Exponential::log_prob(const Tensor& x) const {
  return where(x < 0, -HUGE_VAL, log(rate) - rate * x);
}

Tensor Exponential::entropy() const { return 1 - log(rate); }

Tensor kl_divergence(const Exponential& p, const Exponential& q) {
  const Tensor ratio = q.rate / p.rate;
  return (ratio - 1) - log(ratio);
}

MultivariateNormal::MultivariateNormal(const Tensor& mean, const Tensor& lower) {
  constexpr std::string_view name = "MultivariateNormal";
  if (mean.rank() < 1 || lower.rank() < 2 || lower.size(-1) != mean.size(-1) ||
      lower.size(-2) != mean.size(-1))
    detail::fail("{}: {} and {} are not [..., n] and [..., n, n]", name, mean.shape(),
                 lower.shape());
  const DType dtype = detail::float_type(name, {mean, lower});
  const Tensor spread = diagonal(lower, 0, -2, -1);
  require_everywhere(spread > 0, name, "the scale's diagonal must be positive");
  loc =
      broadcast_to(to(mean, dtype), detail::checked_broadcast(name, mean.shape(), spread.shape()));
  scale_tril = tril(to(lower, dtype));
}

Tensor MultivariateNormal::rsample(const Shape& shape, Generator& generator) const {
  const Tensor noise = randn_like(for_each_sample(shape, loc), generator);
  return loc + squeeze(matmul(unsqueeze(noise, -2), transpose(scale_tril)), -2);
}

Tensor MultivariateNormal::log_prob(const Tensor& x) const {
  detail::require_last_size("MultivariateNormal.log_prob", x, loc.size(-1));
  return -0.5 * whitened_squares(*this, unsqueeze(x - loc, -1)) -
         (log_volume(*this) + static_cast<double>(loc.size(-1)) * log_root_of_two_pi());
}

Tensor MultivariateNormal::entropy() const {
  return broadcast_to(
      log_volume(*this) + static_cast<double>(loc.size(-1)) * (0.5 + log_root_of_two_pi()),
      detail::spliced(loc.shape(), loc.rank() - 1, {}));
}

Tensor kl_divergence(const MultivariateNormal& p, const MultivariateNormal& q) {
  detail::require_last_size("kl_divergence", q.loc, p.loc.size(-1));
  return log_volume(q) - log_volume(p) +
         (whitened_squares(q, p.scale_tril) + whitened_squares(q, unsqueeze(p.loc - q.loc, -1)) -
          p.loc.size(-1)) /
             2;
}

}  // namespace spool::distributions

#pragma once

#include <spool/autograd/ops/operand.hpp>
#include <spool/tensor/random.hpp>

/// Distributions of outcomes and counts. The first two are made by name, since logits and
/// probabilities are easily mistaken for each other.
namespace spool::distributions {

/// Its samples are floats, 0 or 1.
struct Bernoulli {
  /// The chance of 1 is their `sigmoid`.
  static Bernoulli from_logits(const Tensor& logits);
  /// From the chances of 1.
  static Bernoulli from_probs(const Tensor& probabilities);

  /// Draws values, which have no gradient.
  Tensor sample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the chance of `x`. Between 0 and 1, `x` is a soft label, such as a grey
  /// pixel.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// The logarithms of the chances of 1, and of 0.
  Tensor log_one, log_zero;
};

/// Over the last axis, which its samples, of i64, lack.
struct Categorical {
  /// The chances are their `softmax`.
  static Categorical from_logits(const Tensor& logits);
  /// They need not add up to 1.
  static Categorical from_probs(const Tensor& probabilities);

  /// Draws values, which have no gradient.
  Tensor sample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the chance of `x`.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// `[..., classes]`.
  Tensor log_probabilities;
};

/// The count of events that come at a steady rate. Its samples are floats.
struct Poisson {
  explicit Poisson(const Operand& mean);

  /// Draws values, which have no gradient.
  Tensor sample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the chance of `x`.
  Tensor log_prob(const Tensor& x) const;

  /// The mean.
  Tensor rate;
};

/// The mean, under `p`, of `p.log_prob(x) - q.log_prob(x)`.
Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);
Tensor kl_divergence(const Categorical& p, const Categorical& q);
Tensor kl_divergence(const Poisson& p, const Poisson& q);

}  // namespace spool::distributions

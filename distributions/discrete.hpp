#pragma once

#include <spool/tensor/random.hpp>

/// These are made by name, since logits and probabilities are easily mistaken for each other.
namespace spool::distributions {

/// Its samples are floats, 0 or 1.
struct Bernoulli {
  static Bernoulli from_logits(const Tensor& logits);
  static Bernoulli from_probs(const Tensor& probabilities);

  Tensor sample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  Tensor log_prob(const Tensor& x) const;
  Tensor entropy() const;

  /// The logarithms of the chances of 1, and of 0.
  Tensor log_one, log_zero;
};

/// Over the last axis, which its samples, of i64, lack.
struct Categorical {
  static Categorical from_logits(const Tensor& logits);
  /// They need not add up to 1.
  static Categorical from_probs(const Tensor& probabilities);

  Tensor sample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  Tensor log_prob(const Tensor& x) const;
  Tensor entropy() const;

  Tensor log_probabilities;
};

Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);
Tensor kl_divergence(const Categorical& p, const Categorical& q);

}  // namespace spool::distributions

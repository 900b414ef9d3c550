#pragma once

#include <spool/autograd/ops/operand.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/tensor/random.hpp>

/// Probability distributions, with PyTorch's parameters, which broadcast together. Samples have the
/// shape `[shape..., shape of the parameters...]`. A parameter that is out of range is an error.
namespace spool::distributions {

/// Gives a distribution with `rsample`, which is differentiable in the parameters, its `sample`.
template <class Self>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility)
struct Reparameterized {
  /// Draws values, which have no gradient.
  Tensor sample(const Shape& shape = {}, Generator& generator = default_generator()) const {
    const NoGrad no_grad;
    return static_cast<const Self&>(*this).rsample(shape, generator);
  }
};

/// The Gaussian distribution.
struct Normal : Reparameterized<Normal> {
  Normal(const Operand& mean, const Operand& deviation);
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the density at `x`.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// The mean and the standard deviation.
  Tensor loc, scale;
};

/// Of `exp(x)`, for a normal `x` with these parameters.
struct LogNormal : Reparameterized<LogNormal> {
  LogNormal(const Operand& mean, const Operand& deviation) : base(mean, deviation) {}
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the density at `x`.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// Of the logarithm.
  Normal base;
};

/// Its density falls as `exp(-abs(x - loc) / scale)`.
struct Laplace : Reparameterized<Laplace> {
  Laplace(const Operand& centre, const Operand& spread);
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the density at `x`.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// The centre and the spread.
  Tensor loc, scale;
};

/// Its density falls as `1 / (1 + ((x - loc) / scale)²)`.
struct Cauchy : Reparameterized<Cauchy> {
  Cauchy(const Operand& centre, const Operand& spread);
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the density at `x`.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// The median, and half the width at half the height.
  Tensor loc, scale;
};

/// Even, from `low` to below `high`.
struct Uniform : Reparameterized<Uniform> {
  Uniform(const Operand& from, const Operand& below);
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the density at `x`.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// The ends.
  Tensor low, high;
};

/// The wait for an event that comes at a steady rate.
struct Exponential : Reparameterized<Exponential> {
  explicit Exponential(const Operand& events_in_unit);
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the density at `x`.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// One over the mean.
  Tensor rate;
};

/// Student's t: like a Normal, but with heavier tails the fewer degrees of freedom it has.
struct StudentT : Reparameterized<StudentT> {
  explicit StudentT(const Operand& freedom, const Operand& centre = 0, const Operand& spread = 1);
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the density at `x`.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// The degrees of freedom, the centre and the spread.
  Tensor df, loc, scale;
};

/// Its mean is `concentration / rate`.
struct Gamma : Reparameterized<Gamma> {
  Gamma(const Operand& alpha, const Operand& beta);
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the density at `x`.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// Both are positive.
  Tensor concentration, rate;
};

/// Over the last axis, whose elements add up to 1.
struct Dirichlet : Reparameterized<Dirichlet> {
  explicit Dirichlet(const Tensor& alphas);
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the density at `x`.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// How many of a sample's last axes make one event.
  static Size event_rank() { return 1; }

  /// Positive, and in proportion to the mean.
  Tensor concentration;
};

/// Its mean is `alpha / (alpha + beta)`.
struct Beta : Reparameterized<Beta> {
  Beta(const Operand& alpha, const Operand& beta);
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the density at `x`.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// Of `{x, 1 - x}`.
  Dirichlet base;
};

/// Over the last axis. The covariance is `scale_tril` times its transpose, so give `cholesky` of
/// one.
struct MultivariateNormal : Reparameterized<MultivariateNormal> {
  /// `[..., n]` and `[..., n, n]`, of which only the lower triangle is read.
  MultivariateNormal(const Tensor& mean, const Tensor& lower);
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const;
  /// The logarithm of the density at `x`.
  Tensor log_prob(const Tensor& x) const;
  /// In nats.
  Tensor entropy() const;

  /// How many of a sample's last axes make one event.
  static Size event_rank() { return 1; }

  /// The mean, and the factor of the covariance.
  Tensor loc, scale_tril;
};

/// The mean, under `p`, of `p.log_prob(x) - q.log_prob(x)`.
Tensor kl_divergence(const Normal& p, const Normal& q);
Tensor kl_divergence(const LogNormal& p, const LogNormal& q);
Tensor kl_divergence(const Laplace& p, const Laplace& q);
Tensor kl_divergence(const Cauchy& p, const Cauchy& q);
Tensor kl_divergence(const Uniform& p, const Uniform& q);
Tensor kl_divergence(const Exponential& p, const Exponential& q);
Tensor kl_divergence(const Gamma& p, const Gamma& q);
Tensor kl_divergence(const Dirichlet& p, const Dirichlet& q);
Tensor kl_divergence(const Beta& p, const Beta& q);
Tensor kl_divergence(const MultivariateNormal& p, const MultivariateNormal& q);

}  // namespace spool::distributions

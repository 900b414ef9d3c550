#pragma once

#include <array>

#include <spool/optim/optimizer.hpp>

/// PyTorch's formulas and defaults. Each steps a parameter in one pass, in place.
namespace spool::optim {

/// For `SGD`.
struct SGDOptions {
  /// The learning rate.
  double lr = 1e-3;
  /// How much of the last step each one keeps.
  double momentum = 0;
  /// The share of each gradient that the momentum leaves out.
  double dampening = 0;
  /// This times the value is added to the gradient.
  double weight_decay = 0;
  /// Looks one step of the momentum ahead.
  bool nesterov = false;
};

/// Gradient descent. Without momentum or weight decay, it touches only the rows of an embedding
/// that were used.
class SGD : public WithOptions<SGDOptions> {
 public:
  explicit SGD(const SGDOptions& initial = {});

 private:
  void apply(std::span<detail::UpdateJob> jobs) override;
};

/// For `Adam`.
struct AdamOptions {
  /// The learning rate.
  double lr = 1e-3;
  /// How much of the mean gradient, and of its mean square, each step keeps.
  std::array<double, 2> betas = {0.9, 0.999};
  /// Added to the root by which a step is divided.
  double eps = 1e-8;
  /// This times the value is added to the gradient.
  double weight_decay = 0;
  /// Divides by the largest mean square so far.
  bool amsgrad = false;
};

/// Steps by the mean gradient, over the root of its mean square.
class Adam : public WithOptions<AdamOptions> {
 public:
  explicit Adam(const AdamOptions& initial = {});

 private:
  void apply(std::span<detail::UpdateJob> jobs) override;
  std::size_t least_slots() const override { return 2; }
};

/// For `AdamW`.
struct AdamWOptions {
  /// The learning rate.
  double lr = 1e-3;
  /// How much of the mean gradient, and of its mean square, each step keeps.
  std::array<double, 2> betas = {0.9, 0.999};
  /// Added to the root by which a step is divided.
  double eps = 1e-8;
  /// Each step shrinks the value by `lr` times this.
  double weight_decay = 1e-2;
  /// Divides by the largest mean square so far.
  bool amsgrad = false;
};

/// Adam, with the weight decay applied to the value and not to the gradient.
class AdamW : public WithOptions<AdamWOptions> {
 public:
  explicit AdamW(const AdamWOptions& initial = {});

 private:
  void apply(std::span<detail::UpdateJob> jobs) override;
  std::size_t least_slots() const override { return 2; }
};

/// For `RMSprop`.
struct RMSpropOptions {
  /// The learning rate.
  double lr = 1e-2;
  /// How much of the mean square each step keeps.
  double alpha = 0.99;
  /// Added to the root by which a step is divided.
  double eps = 1e-8;
  /// This times the value is added to the gradient.
  double weight_decay = 0;
  /// How much of the last step each one keeps.
  double momentum = 0;
  /// Takes the variance in place of the mean square.
  bool centered = false;
};

/// Steps by the gradient, over the root of its mean square.
class RMSprop : public WithOptions<RMSpropOptions> {
 public:
  explicit RMSprop(const RMSpropOptions& initial = {});

 private:
  void apply(std::span<detail::UpdateJob> jobs) override;
  std::size_t least_slots() const override { return 1; }
};

/// For `Adagrad`.
struct AdagradOptions {
  /// The learning rate.
  double lr = 1e-2;
  /// After `n` steps, the rate is `lr / (1 + n * lr_decay)`.
  double lr_decay = 0;
  /// This times the value is added to the gradient.
  double weight_decay = 0;
  /// Where the sum of squares starts.
  double initial_accumulator_value = 0;
  /// Added to the root by which a step is divided.
  double eps = 1e-10;
};

/// Steps by the gradient, over the root of the sum of all its squares so far.
class Adagrad : public WithOptions<AdagradOptions> {
 public:
  explicit Adagrad(const AdagradOptions& initial = {});

 private:
  void apply(std::span<detail::UpdateJob> jobs) override;
  std::size_t least_slots() const override { return 1; }
};

}  // namespace spool::optim

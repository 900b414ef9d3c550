#pragma once

#include <array>

#include <spool/optim/optimizer.hpp>

/// PyTorch's formulas and defaults. Each steps a parameter in one pass, in place.
namespace spool::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// Without momentum or weight decay, it touches only the rows of an embedding that were used.
class SGD : public WithOptions<SGDOptions> {
 public:
  explicit SGD(const SGDOptions& initial = {});

 private:
  void apply(std::span<detail::UpdateJob> jobs) override;
};

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
};

class Adam : public WithOptions<AdamOptions> {
 public:
  explicit Adam(const AdamOptions& initial = {});

 private:
  void apply(std::span<detail::UpdateJob> jobs) override;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
};

/// Adam, with the weight decay applied to the value and not to the gradient.
class AdamW : public WithOptions<AdamWOptions> {
 public:
  explicit AdamW(const AdamWOptions& initial = {});

 private:
  void apply(std::span<detail::UpdateJob> jobs) override;
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
};

class RMSprop : public WithOptions<RMSpropOptions> {
 public:
  explicit RMSprop(const RMSpropOptions& initial = {});

 private:
  void apply(std::span<detail::UpdateJob> jobs) override;
};

struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

class Adagrad : public WithOptions<AdagradOptions> {
 public:
  explicit Adagrad(const AdagradOptions& initial = {});

 private:
  void apply(std::span<detail::UpdateJob> jobs) override;
};

}  // namespace spool::optim

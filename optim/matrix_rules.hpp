#pragma once

#include <optional>

#include <spool/optim/optimizer.hpp>

/// Optimizers that treat a weight as a matrix. They are `Rule`s, as a user's would be.
namespace spool::optim {

/// For `Muon`.
struct MuonOptions {
  /// The learning rate.
  double lr = 1e-3;
  /// Each step shrinks the value by `lr` times this.
  double weight_decay = 0.1;
  /// How much of the last step each one keeps.
  double momentum = 0.95;
  /// Looks one step of the momentum ahead.
  bool nesterov = true;
  /// Of the Newton-Schulz iteration, which brings the step's singular values near 1.
  std::array<double, 3> ns_coefficients = {3.4445, -4.775, 2.0315};
  /// The least norm by which the momentum is divided.
  double eps = 1e-7;
  /// How many times that iteration runs.
  int ns_steps = 5;
};

/// Momentum, made nearly orthogonal (Jordan and others, 2024). It is for hidden weights, of two
/// axes or more; `Combined` gives the rest to another optimizer.
class Muon final : public Rule<MuonOptions, 1> {
 public:
  explicit Muon(const MuonOptions& initial = {});

 private:
  void advance(const Update& update, const MuonOptions& own) const override;
};

/// For `Adafactor`.
struct AdafactorOptions {
  /// The most that a step may be, beside the size of the parameter.
  double lr = 1e-2;
  /// A gradient's weight in the mean squares is the step's number to this power.
  double beta2_decay = -0.8;
  /// A floor for the gradient's size; by default, the dtype's epsilon.
  std::optional<double> eps1 = {};
  /// A floor for the parameter's size.
  double eps2 = 1e-3;
  /// The root mean square to which a step is clipped.
  double d = 1;
  /// Each step shrinks the value by `lr` times this.
  double weight_decay = 0;
};

/// Keeps only the mean squares of a matrix's rows and columns (Shazeer and Stern, 2018).
class Adafactor final : public Rule<AdafactorOptions, 2> {
 public:
  explicit Adafactor(const AdafactorOptions& initial = {});

 private:
  void advance(const Update& update, const AdafactorOptions& own) const override;
};

}  // namespace spool::optim

#pragma once

#include <optional>

#include <spool/optim/optimizer.hpp>

/// Optimizers that treat a weight as a matrix. They are `Rule`s, as a user's would be.
namespace spool::optim {

struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  /// Of the Newton-Schulz iteration, which brings the step's singular values near 1.
  std::array<double, 3> ns_coefficients = {3.4445, -4.775, 2.0315};
  double eps = 1e-7;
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

struct AdafactorOptions {
  /// The most that a step may be, beside the size of the parameter.
  double lr = 1e-2;
  double beta2_decay = -0.8;
  /// Floors for the gradient's size, by default the dtype's epsilon, and for the parameter's.
  std::optional<double> eps1 = {};
  double eps2 = 1e-3;
  /// The root mean square to which a step is clipped.
  double d = 1;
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

#pragma once

#include <spool/nn/visitor.hpp>

namespace spool::detail {
struct OptimizerAccess;
}

/// A quasi-Newton optimizer, for full batches.
namespace spool::optim {

/// For `LBFGS`.
struct LBFGSOptions {
  /// The first length that each line search tries.
  double lr = 1;
  /// Iterations in one call of `step`.
  Size max_iter = 20;
  /// It stops when no gradient is larger than this.
  double tolerance_grad = 1e-7;
  /// It also stops when a step, or the loss, changes by less than this.
  double tolerance_change = 1e-9;
  /// How many moves it remembers.
  Size history_size = 100;
};

/// Limited-memory BFGS with a strong-Wolfe line search, for a deterministic loss. It evaluates the
/// loss many times in a step, so it takes a function and not gradients.
class LBFGS {
 public:
  explicit LBFGS(const LBFGSOptions& initial = {}) : options(initial) {}

  /// Minimises `loss()` over the model's parameters, and returns its last value. Like
  /// `Optimizer::step`, it throws if a parameter gets no gradient; the model is then as it was.
  double step(nn::ModuleRef model, const std::function<Tensor()>& loss);

  /// They may change between steps.
  LBFGSOptions options;

 private:
  friend struct detail::OptimizerAccess;

  /// The latest moves, and the changes in the gradient over them.
  std::vector<std::array<Tensor, 2>> history_;
};

}  // namespace spool::optim

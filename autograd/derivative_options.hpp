#pragma once

/// The options that derivatives of functions share.
namespace spool {

/// For `jvp`, `hvp`, `jacobian`, `hessian` and a `Pullback`.
struct DerivativeOptions {
  /// Makes the result differentiable, in tracked inputs and in parameters.
  bool create_graph = false;
};

}  // namespace spool

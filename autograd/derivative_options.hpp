#pragma once

namespace spool {

struct DerivativeOptions {
  /// Makes the result differentiable, in tracked inputs and in parameters.
  bool create_graph = false;
};

}  // namespace spool

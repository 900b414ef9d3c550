#pragma once

#include <spool/autograd/transforms/traced.hpp>

/// A Jacobian or a Laplacian takes a sweep for each element of a tensor. Many go in one `vmap`.
namespace spool::detail {

/// How many of those sweeps the ops of a function allow at once.
struct Survey {
  explicit Survey(const Linearized& f);

  Size sweeps_in_chunk;
  /// A hook may count its calls or keep what it sees, so it gets true gradients, one at a time.
  bool has_hook = false;
};

/// Stacks `f(unit)` for each tensor like `x` that is 1 at one position, and 0 elsewhere.
Tensors over_units(const Tensor& x, Size chunk, FunctionRef<Tensors(const Tensor&)> f);

}  // namespace spool::detail

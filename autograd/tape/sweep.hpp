#pragma once

#include <optional>

#include <spool/autograd/tape/accumulator.hpp>
#include <spool/autograd/tape/backward_error.hpp>
#include <spool/tensor/detail/function_ref.hpp>

namespace spool::detail {

struct SweepOptions {
  bool retain = false;
  bool create_graph = false;
  /// The tensors whose gradients are wanted; by default, all leaves.
  std::optional<TensorList> targets = {};
  /// Takes the targets for leaves, even if one depends on another.
  bool stop_at_targets = false;
  /// Is part of the sweep that is running, and so sums over the same levels of `vmap`.
  bool continues_outer = false;
};

/// Runs the tape backward from `outputs`, skipping any that are untracked.
Gradients sweep(TensorList outputs, TensorList seeds, const SweepOptions& options);

/// The same, from those `outputs` whose seed is there and is defined.
Gradients sweep_reached(TensorList outputs, std::span<const Tensor> seeds,
                        const SweepOptions& options);

/// Runs one op's backward functions. `dys` has an element for each output, undefined if nothing
/// reached it. `total_for` gives the sum to add an edge's gradient to, or null to skip the edge.
void pull_back(Entry& entry, std::span<const Tensor> dys,
               FunctionRef<Accumulator*(const Edge&)> total_for);

}  // namespace spool::detail

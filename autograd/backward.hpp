#pragma once

#include <spool/autograd/derivative_options.hpp>
#include <spool/autograd/gradients.hpp>

/// Gradients of a recorded result.
namespace spool {

/// For `backward` and `grad`.
struct BackwardOptions {
  /// The gradient of the result itself, needed if that has more than one element.
  Tensor seed = {};
  /// Keeps the graph, so that it can be swept again.
  bool retain = false;
  /// Retains, and records the sweep, so that the gradients can be differentiated in turn.
  /// Inside a function that `jacobian` or its kin differentiate, it must be given, true or false.
  detail::Flag create_graph = {};
  /// `grad` gives zeros, not an error, for a tensor on which the result does not depend.
  bool allow_unused = false;
};

/// The gradient of `loss` in every leaf and Parameter that it reaches. Frees the graph as it goes.
Gradients backward(const Tensor& loss, const BackwardOptions& options = {});

/// The gradient of `y` in tracked tensors, leaves or not. Branches that reach none are skipped.
Tensor grad(const Tensor& y, const Tensor& x, const BackwardOptions& options = {});
std::vector<Tensor> grad(const Tensor& y, TensorList xs, const BackwardOptions& options = {});
std::vector<Tensor> grad(const Tensor& y, std::initializer_list<Tensor> xs,
                         const BackwardOptions& options = {});

namespace detail {
Gradients backward_to(const Tensor& loss, TensorList targets, const BackwardOptions& options);
}

}  // namespace spool

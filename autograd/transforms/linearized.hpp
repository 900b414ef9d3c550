#pragma once

#include <spool/autograd/derivative_options.hpp>
#include <spool/autograd/needs.hpp>
#include <spool/autograd/tape/subgraph.hpp>

namespace spool::detail {

/// A value on the tape, as a function of some tracked inputs.
struct Linearized {
  /// `dy` times the Jacobian: one gradient for each input.
  Tensors pull(const Tensor& dy, bool create_graph) const;
  /// The Jacobian times one direction for each input.
  Tensor push(TensorList directions, bool create_graph) const;
  /// `[shape of the value..., shape of the input...]` for each input.
  Tensors jacobians(bool create_graph) const;

  /// The gradient of a scalar, recorded.
  Tensors gradients(std::string_view op) const;

  Tensors inputs;
  Tensor value;
};

/// A function that a transform has run, and its derivatives as users get them.
struct Traced {
  /// Its value and its tangent.
  std::pair<Tensor, Tensor> jvp(const Tensors& directions, const DerivativeOptions& options) const;
  /// Its value and its Jacobians.
  std::pair<Tensor, Tensors> jacobians(const DerivativeOptions& options) const;
  /// In its one input.
  Tensor hessian(const DerivativeOptions& options) const;
  Tensors hvp(const Tensors& directions, const DerivativeOptions& options) const;

  Linearized linear;
  Interior interior;
};

/// Throws unless the function's value is a float.
Tensor checked_value(std::string_view op, Tensor value);

}  // namespace spool::detail

#pragma once

#include <spool/autograd/derivative_options.hpp>
#include <spool/autograd/needs.hpp>

namespace spool::detail {

/// A value on the tape, as a function of some tracked inputs.
struct Linearized {
  /// `dy` times the Jacobian: one gradient for each input.
  Tensors pull(const Tensor& dy, const DerivativeOptions& options) const;
  /// The Jacobian times one direction for each input.
  Tensor push(TensorList directions, const DerivativeOptions& options) const;
  /// `[shape of the value..., shape of the input...]` for each input.
  Tensors jacobians(const DerivativeOptions& options) const;

  /// The gradient of a scalar, recorded.
  Tensors gradients(std::string_view op) const;
  Tensors hessian_times(std::string_view op, TensorList directions,
                        const DerivativeOptions& options) const;

  Tensors inputs;
  Tensor value;
};

/// Throws unless the function's value is a float.
Tensor checked_value(std::string_view op, Tensor value);

}  // namespace spool::detail

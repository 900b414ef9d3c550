#pragma once

#include <spool/autograd/derivatives.hpp>
#include <spool/autograd/tape/subgraph.hpp>

namespace spool::detail {

class Overlay;

/// A value on the tape, as a function of some tracked inputs.
struct Linearized {
  /// `dy` times the Jacobian: one gradient for each input.
  Tensors pull(const Tensor& dy, bool create_graph) const;
  /// The gradient of a scalar, recorded.
  Tensors gradients(std::string_view op) const;
  /// `[shape of the value..., shape of the input...]` for each input.
  Tensors jacobians(bool create_graph) const;

  Tensors inputs;
  Tensor value;
};

/// A function that a transform has run, and its derivatives as users get them.
struct Traced {
  /// Its value and its Jacobians.
  std::pair<Tensor, Tensors> jacobians(const DerivativeOptions& options) const;
  Tensors hvp(const Tensors& directions, const DerivativeOptions& options) const;

  Linearized linear;
  Interior interior;
};

/// Runs `f` on the tape.
Traced traced(std::string_view op, const TensorFunction& f, const Tensor& x);

/// `x` on an entry of its own, which is a leaf if `x` is not tracked.
Tensor tracked_argument(const Tensor& x);

/// A function that ignores its `argument`, and gets at `given` in another way, would seem to be
/// constant. `watcher` may be null unless `given` is a Parameter's value.
void require_use(std::string_view op, const Traced& f, const Tensor& given, const Tensor& argument,
                 const Overlay* watcher);

/// These two throw unless the tensor is a float.
void check_argument(std::string_view op, const Tensor& x);
Tensor checked_value(std::string_view op, Tensor value);
void check_direction(std::string_view op, const Tensor& x, const Tensor& direction);

}  // namespace spool::detail

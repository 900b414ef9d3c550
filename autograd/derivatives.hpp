#pragma once

#include <spool/autograd/derivative_options.hpp>
#include <spool/autograd/gradients.hpp>
#include <spool/autograd/parameter.hpp>
#include <spool/autograd/parameters/nested.hpp>

/// Derivatives of functions and modules. The inputs need not be tracked. Each result is
/// differentiable in the tracked tensors and Parameters that it came from, so they nest.
namespace spool {

/// What a pullback returns.
struct Cotangents {
  /// One for each input, or undefined for an input that is not a float.
  std::vector<Tensor> inputs;
  /// For the Parameters that the function read; an optimizer takes it as it is.
  Gradients parameters;
};

struct Vjp;

namespace detail {
struct Traced;
Vjp linearize(const std::function<Tensor(const std::vector<Tensor>&)>& f,
              std::vector<Tensor> inputs);
}  // namespace detail

/// Maps the gradient of a function's value to those of its inputs, as often as it is called.
class Pullback {
 public:
  /// `dy` has the shape of the value.
  Cotangents operator()(const Tensor& dy, const DerivativeOptions& options = {}) const;

 private:
  friend Vjp detail::linearize(const std::function<Tensor(const std::vector<Tensor>&)>& f,
                               std::vector<Tensor> inputs);

  /// Its inputs are the function's, and then the parameters.
  std::shared_ptr<const detail::Traced> function_;
  std::size_t input_count_ = 0;
};

/// What `vjp` returns.
struct Vjp {
  /// The function's result.
  Tensor value;
  /// From the gradient of that to those of the inputs.
  Pullback pullback;
};

/// `auto [y, pullback] = vjp(f, x)`, after which `pullback(dy).inputs[0]` is the gradient of `x`.
template <class F, std::convertible_to<Tensor>... Inputs>
Vjp vjp(const F& f, const Inputs&... inputs) {
  const auto call = [&](const std::vector<Tensor>& tracked) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return Tensor(detail::call_with(f, std::tie(tracked[I]...)));
    }(std::index_sequence_for<Inputs...>{});
  };
  return detail::linearize(call, {Tensor(inputs)...});
}

/// Any function or module from a Tensor to a Tensor.
using TensorFunction = std::function<Tensor(const Tensor&)>;

/// What `jvp` returns.
struct Jvp {
  /// The function's result.
  Tensor value;
  /// Its derivative along the direction, in the same shape.
  Tensor tangent;
};

/// `f(x)`, and its derivative along `direction`, which has the shape of `x`. It is forward mode:
/// one pass, which keeps no tape unless something else is tracked.
Jvp jvp(const TensorFunction& f, const Tensor& x, const Tensor& direction,
        const DerivativeOptions& options = {});

/// `[shape of f(x)..., shape of x...]`, by reverse mode over its rows or forward mode over its
/// columns, whichever are fewer. `f` runs once.
Tensor jacobian(const TensorFunction& f, const Tensor& x, const DerivativeOptions& options = {});

/// `[shape of x..., shape of x...]`, for a scalar `f`.
Tensor hessian(const TensorFunction& f, const Tensor& x, const DerivativeOptions& options = {});

/// For each element of `f(x)`, the sum of its second derivatives in all the elements of `x`. For a
/// batch of points, use it inside `vmap`.
Tensor laplacian(const TensorFunction& f, const Tensor& x, const DerivativeOptions& options = {});

/// The Hessian of a scalar `f` times `direction`, without forming it.
Tensor hvp(const TensorFunction& f, const Tensor& x, const Tensor& direction,
           const DerivativeOptions& options = {});

}  // namespace spool

#pragma once

#include <spool/autograd/derivatives.hpp>
#include <spool/autograd/per_example.hpp>
#include <spool/nn/visitor.hpp>

/// Derivatives in a module's trainable parameters, of a function that runs it: `[&] { return
/// model(x); }`. A direction is a set of Gradients, in which one that is missing is zero.
namespace spool {
namespace detail {

/// One tensor or Parameter is for the functions in autograd/derivatives.hpp.
template <class T>
concept WholeModule = !std::convertible_to<const T&, Tensor> && Field<T>;

Jvp jvp_in(nn::ModuleRef model, FunctionRef<Tensor()> f, const Gradients& direction,
           const DerivativeOptions& options);
Gradients hvp_in(nn::ModuleRef model, FunctionRef<Tensor()> f, const Gradients& direction,
                 const DerivativeOptions& options);
StackedGradients jacobian_in(nn::ModuleRef model, FunctionRef<Tensor()> f,
                             const DerivativeOptions& options);

}  // namespace detail

/// `f()`, and its derivative along `direction`.
template <class F, detail::WholeModule Model>
Jvp jvp(const F& f, const Model& model, const Gradients& direction,
        const DerivativeOptions& options = {}) {
  return detail::jvp_in(model, f, direction, options);
}

/// The Hessian of a scalar `f` times `direction`, without forming it.
template <class F, detail::WholeModule Model>
Gradients hvp(const F& f, const Model& model, const Gradients& direction,
              const DerivativeOptions& options = {}) {
  return detail::hvp_in(model, f, direction, options);
}

/// In the result, `jacobian[w]` is `[shape of f()..., shape of w...]`.
template <class F, detail::WholeModule Model>
StackedGradients jacobian(const F& f, const Model& model, const DerivativeOptions& options = {}) {
  return detail::jacobian_in(model, f, options);
}

}  // namespace spool

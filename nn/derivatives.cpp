#include <spool/autograd/detail/entry.hpp>
#include <spool/autograd/detail/linearized.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/nn/derivatives.hpp>
#include <spool/nn/module.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool {

using detail::Linearized;
using detail::Tensors;

namespace {

Linearized in_parameters(std::string_view op, detail::FunctionRef<Tensor()> f,
                         nn::ModuleRef model) {
  const EnableGrad recording;
  Linearized linear{.value = detail::checked_value(op, f())};
  linear.inputs = nn::parameter_values(model);
  std::erase_if(linear.inputs, std::not_fn(&Tensor::tracked));
  if (linear.inputs.empty())
    detail::fail("{}: the model's parameters are all frozen, or not listed in SPOOL_FIELDS", op);
  return linear;
}

Tensors components(std::string_view op, const Gradients& direction, const Tensors& parameters) {
  if (std::ranges::none_of(parameters, [&](const Tensor& x) { return direction.contains(x); }))
    detail::fail(
        "{}: the direction has none of this model's parameters; give it some with set(parameter, "
        "tensor)",
        op);
  Tensors all;
  for (const Tensor& x : parameters) all.push_back(direction.get_or_zeros(x));
  return all;
}

auto by_parameter(const Tensors& parameters, const Tensors& values) {
  detail::pool::Vector<detail::LeafGradient> items;
  for (std::size_t k = 0; k < values.size(); ++k)
    items.push_back(
        {detail::Shared<detail::Link>::join(detail::entry_of(parameters[k])), {values[k]}});
  return items;
}

}  // namespace

Jvp detail::jvp_in(nn::ModuleRef model, FunctionRef<Tensor()> f, const Gradients& direction,
                   const DerivativeOptions& options) {
  const Linearized linear = in_parameters("jvp", f, model);
  return {options.create_graph ? linear.value : detach(linear.value),
          linear.push(components("jvp", direction, linear.inputs), options)};
}

Gradients detail::hvp_in(nn::ModuleRef model, FunctionRef<Tensor()> f, const Gradients& direction,
                         const DerivativeOptions& options) {
  const Linearized linear = in_parameters("hvp", f, model);
  const Tensors products =
      linear.hessian_times("hvp", components("hvp", direction, linear.inputs), options);
  return detail::GradientsAccess::make(by_parameter(linear.inputs, products));
}

StackedGradients detail::jacobian_in(nn::ModuleRef model, FunctionRef<Tensor()> f,
                                     const DerivativeOptions& options) {
  const Linearized linear = in_parameters("jacobian", f, model);
  return {options.create_graph ? linear.value : detach(linear.value),
          by_parameter(linear.inputs, linear.jacobians(options))};
}

}  // namespace spool

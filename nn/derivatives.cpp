#include <spool/autograd/tape/entry.hpp>
#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/autograd/tape/open_transform.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/autograd/transforms/jvp.hpp>
#include <spool/autograd/transforms/nesting.hpp>
#include <spool/autograd/transforms/traced.hpp>
#include <spool/nn/derivatives.hpp>
#include <spool/nn/module.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool {

using detail::Tensors;
using detail::Traced;

namespace {

Tensors trainable_values(std::string_view op, nn::ModuleRef model) {
  Tensors parameters = nn::parameter_values(model);
  std::erase_if(parameters, std::not_fn(&Tensor::tracked));
  if (parameters.empty())
    detail::fail("{}: the model's parameters are all frozen, or not listed in SPOOL_FIELDS", op);
  return parameters;
}

Traced in_parameters(std::string_view op, detail::FunctionRef<Tensor()> f, nn::ModuleRef model) {
  const EnableGrad recording;
  detail::TangentLevel::resume_taping();
  const Tensors parameters = trainable_values(op, model);
  const std::uint64_t first = detail::next_entry_number();
  const detail::OpenTransform open(op, parameters);
  const Tensor value = detail::checked_value(op, f());
  return {{parameters, value}, {{value}, first}};
}

void require_some(std::string_view op, const Gradients& direction, const Tensors& parameters) {
  if (std::ranges::none_of(parameters, [&](const Tensor& x) { return direction.contains(x); }))
    detail::fail(
        "{}: the direction has none of this model's parameters; give it some with set(parameter, "
        "tensor)",
        op);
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
  const Tensors parameters = trainable_values("jvp", model);
  require_some("jvp", direction, parameters);
  Tensors directions;
  for (const Tensor& x : parameters)
    directions.push_back(direction.contains(x) ? direction[x] : Tensor());
  return jvp_in_parameters(f, parameters, directions, options);
}

Gradients detail::hvp_in(nn::ModuleRef model, FunctionRef<Tensor()> f, const Gradients& direction,
                         const DerivativeOptions& options) {
  const Traced function = in_parameters("hvp", f, model);
  const Tensors& parameters = function.linear.inputs;
  require_some("hvp", direction, parameters);
  Tensors directions;
  for (const Tensor& x : parameters) directions.push_back(direction.get_or_zeros(x));
  const Tensors products = function.hvp(directions, options);
  return detail::GradientsAccess::make(by_parameter(parameters, products));
}

StackedGradients detail::jacobian_in(nn::ModuleRef model, FunctionRef<Tensor()> f,
                                     const DerivativeOptions& options) {
  const Traced function = in_parameters("jacobian", f, model);
  const auto [value, jacobians] = function.jacobians(options);
  return {value, by_parameter(function.linear.inputs, jacobians)};
}

}  // namespace spool

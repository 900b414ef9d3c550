#include <algorithm>

#include <spool/autograd/derivatives.hpp>
#include <spool/autograd/detail/gradient_ops.hpp>
#include <spool/autograd/detail/linearized.hpp>
#include <spool/autograd/detail/overlay.hpp>
#include <spool/autograd/detail/sweep.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool {

using detail::fail;
using detail::Linearized;

namespace {

/// `x` on an entry of its own, which tells its use here from any other use of the same tensor.
Tensor as_argument(const Tensor& x) {
  return x.tracked() ? record("argument", x, wrt(x, detail::pass_on)) : track(x);
}

/// A function that is given a Parameter's value, but reads the Parameter instead, would seem to be
/// constant.
void require_use(std::string_view op, const Tensor& argument, const Tensor& value,
                 const detail::Overlay& watcher) {
  const auto is_argument = [&](const detail::Overlay::Reading& reading) {
    return reading.first->identity() &&
           &detail::array_of(reading.second) == &detail::array_of(argument);
  };
  if (!argument.tracked() || std::ranges::none_of(watcher.first_reads(), is_argument)) return;
  const detail::Entry* entry = detail::entry_of(argument);
  if (std::ranges::count(detail::entries_behind({value}, entry->number), entry) > 0) return;
  fail(
      "{}: the function ignores its argument, and reads the Parameter that it came from; run the "
      "module on the argument, as in nn::with_parameters(layer, {{weight, layer.bias}})(x)",
      op);
}

Linearized linearized(std::string_view op, const TensorFunction& f, const Tensor& x) {
  if (!is_floating(x.dtype())) fail("{}: needs an f32 or f64 input, not {}", op, x.dtype());
  const EnableGrad recording;
  const Tensor input = as_argument(x);
  std::optional<detail::Overlay> watcher;
  if (detail::array_of(x).is_weight()) watcher.emplace();
  const Tensor value = f(input);
  if (watcher) require_use(op, input, value, *watcher);
  return {{input}, detail::checked_value(op, value)};
}

void check_direction(std::string_view op, const Tensor& x, const Tensor& direction) {
  if (direction.shape() != x.shape()) {
    fail("{}: the direction is {} but the input is {}", op, direction.shape(), x.shape());
  }
}

}  // namespace

Vjp detail::linearize(const std::function<Tensor(const std::vector<Tensor>&)>& f,
                      std::vector<Tensor> inputs) {
  const EnableGrad recording;
  for (Tensor& input : inputs) {
    if (is_floating(input.dtype())) input = as_argument(input);
  }
  detail::Overlay watcher;
  Pullback pullback;
  pullback.value_ = f(inputs);
  for (const Tensor& input : inputs) require_use("vjp", input, pullback.value_, watcher);
  pullback.input_count_ = inputs.size();
  pullback.targets_ = std::move(inputs);
  for (const auto& [cell, parameter] : watcher.first_reads()) {
    // An update would have to copy a value that was kept here.
    if (parameter.tracked()) pullback.targets_.push_back(stand_in_for(*entry_of(parameter)));
  }
  return {pullback.value_, pullback};
}

Cotangents Pullback::operator()(const Tensor& dy, const DerivativeOptions& options) const {
  const Gradients found = detail::sweep({value_}, {dy},
                                        {.retain = true,
                                         .create_graph = options.create_graph,
                                         .targets = TensorList(targets_),
                                         .stop_at_targets = true});
  Cotangents result;
  for (const Tensor& input : std::span(targets_).first(input_count_))
    result.inputs.push_back(input.tracked() ? found.get_or_zeros(input) : Tensor());
  auto items = detail::GradientsAccess::items(found);
  std::erase_if(items, [&](const detail::LeafGradient& item) {
    const auto is_item = [&](const Tensor& input) {
      return detail::entry_of(input) == item.leaf.get();
    };
    return std::ranges::any_of(std::span(targets_).first(input_count_), is_item);
  });
  result.parameters = detail::GradientsAccess::make(std::move(items));
  return result;
}

Jvp jvp(const TensorFunction& f, const Tensor& x, const Tensor& direction,
        const DerivativeOptions& options) {
  check_direction("jvp", x, direction);
  const Linearized linear = linearized("jvp", f, x);
  return {options.create_graph ? linear.value : detach(linear.value),
          linear.push({direction}, options)};
}

Tensor jacobian(const TensorFunction& f, const Tensor& x, const DerivativeOptions& options) {
  return linearized("jacobian", f, x).jacobians(options)[0];
}

Tensor hessian(const TensorFunction& f, const Tensor& x, const DerivativeOptions& options) {
  const Linearized linear = linearized("hessian", f, x);
  return Linearized{linear.inputs, linear.gradients("hessian")[0]}.jacobians(options)[0];
}

Tensor hvp(const TensorFunction& f, const Tensor& x, const Tensor& direction,
           const DerivativeOptions& options) {
  check_direction("hvp", x, direction);
  return linearized("hvp", f, x).hessian_times("hvp", {direction}, options)[0];
}

}  // namespace spool

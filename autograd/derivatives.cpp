#include <algorithm>

#include <spool/autograd/derivatives.hpp>
#include <spool/autograd/detail/overlay.hpp>
#include <spool/autograd/detail/sweep.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/beside.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool {

using detail::fail;

namespace {

/// `x` on an entry of its own, which tells its use here from any other use of the same tensor.
Tensor as_argument(const Tensor& x) {
  return x.tracked() ? hook(x, [](const Tensor&) {}) : track(x);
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

TensorFunction using_argument(std::string_view op, const TensorFunction& f) {
  return [op, &f](const Tensor& x) {
    if (!detail::array_of(x).is_weight()) return f(x);
    detail::Overlay watcher;
    Tensor value = f(x);
    require_use(op, x, value, watcher);
    return value;
  };
}

/// `f` at a float `x`, with a pullback to `x` alone.
struct Linearized {
  Linearized(std::string_view op, const TensorFunction& f, const Tensor& x) {
    if (!is_floating(x.dtype())) fail("{}: needs an f32 or f64 input, not {}", op, x.dtype());
    const EnableGrad recording;
    input = as_argument(x);
    value = f(input);
    if (!is_floating(value.dtype()))
      fail("{}: the function gave {}, not f32 or f64", op, value.dtype());
  }

  Tensor pull(const Tensor& dy, const DerivativeOptions& options) const {
    return detail::sweep({value}, {dy},
                         {.retain = true,
                          .create_graph = options.create_graph,
                          .targets = TensorList(&input, 1)})
        .get_or_zeros(input);
  }

  Tensor jacobian(const DerivativeOptions& options) const {
    Shape shape = value.shape();
    for (const Size size : input.shape()) shape.push_back(size);
    const Tensor positions = reshape(detail::Beside(value).arange(value.numel()), value.shape());
    std::vector<Tensor> rows;
    for (Size i = 0; i < positions.numel(); ++i) rows.push_back(pull(positions == i, options));
    return rows.empty() ? detail::Beside(input).zeros(shape, input.dtype())
                        : reshape(stack(rows), shape);
  }

  Tensor input;
  Tensor value;
};

TensorFunction gradient_of(std::string_view op, const TensorFunction& f) {
  return [op, &f](const Tensor& x) {
    const Linearized linear(op, using_argument(op, f), x);
    if (linear.value.numel() != 1)
      fail("{}: the function gave {}, not a scalar", op, linear.value.shape());
    return linear.pull(ones_like(linear.value), {.create_graph = true});
  };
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
  const Linearized linear("jvp", using_argument("jvp", f), x);
  // A pullback is linear in dy, so its own pullback is the Jacobian. At a dy of zero a solver would
  // stop at once, and at a large one a hook might clip.
  const Tensor small = [&] {
    const DefaultDevice beside(linear.value.device());
    Generator draws;
    return (0.5 + rand(linear.value.shape(), detail::widened(linear.value.dtype()), draws)) / 1024;
  }();
  const Linearized transposed(
      "jvp", [&](const Tensor& dy) { return linear.pull(dy, {.create_graph = true}); }, small);
  return {options.create_graph ? linear.value : detach(linear.value),
          transposed.pull(direction, options)};
}

Tensor jacobian(const TensorFunction& f, const Tensor& x, const DerivativeOptions& options) {
  return Linearized("jacobian", using_argument("jacobian", f), x).jacobian(options);
}

Tensor hessian(const TensorFunction& f, const Tensor& x, const DerivativeOptions& options) {
  return Linearized("hessian", gradient_of("hessian", f), x).jacobian(options);
}

Tensor hvp(const TensorFunction& f, const Tensor& x, const Tensor& direction,
           const DerivativeOptions& options) {
  check_direction("hvp", x, direction);
  return Linearized("hvp", gradient_of("hvp", f), x).pull(direction, options);
}

}  // namespace spool

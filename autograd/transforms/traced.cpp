#include <algorithm>

#include <spool/autograd/parameters/overlay.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/tape/open_transform.hpp>
#include <spool/autograd/tape/routes.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/autograd/transforms/nesting.hpp>
#include <spool/autograd/transforms/traced.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {
namespace {

/// Whether the value depends on `x` by any way but through the arguments.
bool bypasses_arguments(const Traced& f, const Tensor& x) {
  Tensors ends = f.linear.inputs;
  ends.push_back(x);
  const Routes routes({f.linear.value}, ends, true);
  const auto is_x = [&](const Edge& edge) { return edge.target == entry_of(x); };
  const auto takes_x = [&](Entry* entry) {
    const Routes::Role role = routes.role_of(*entry);
    return role.leads_on && !role.is_target && std::ranges::any_of(entry->edges(), is_x);
  };
  return entry_of(f.linear.value) == entry_of(x) ||
         std::ranges::any_of(entries_behind({f.linear.value}, entry_of(x)->number + 1), takes_x);
}

Tensors gradients_in(TensorList inputs, TensorList outputs, TensorList seeds, bool create_graph) {
  const Gradients found =
      sweep(outputs, seeds, {.retain = true, .create_graph = create_graph, .targets = inputs});
  Tensors gradients;
  for (const Tensor& input : inputs) gradients.push_back(found.get_or_zeros(input));
  return gradients;
}

}  // namespace

Tensor tracked_argument(const Tensor& x) {
  const Tensor argument = on_tape(x);
  return argument.tracked() ? argument : track(x);
}

void check_argument(std::string_view op, const Tensor& x) {
  if (!is_floating(x.dtype())) fail("{}: needs an f32 or f64 input, not {}", op, x.dtype());
}

Tensor checked_value(std::string_view op, Tensor value) {
  if (!is_floating(value.dtype()))
    fail("{}: the function gave {}, not f32 or f64", op, value.dtype());
  return value;
}

void check_direction(std::string_view op, const Tensor& x, const Tensor& direction) {
  if (direction.shape() != x.shape()) {
    fail("{}: the direction is {} but the input is {}", op, direction.shape(), x.shape());
  }
}

void require_use(std::string_view op, const Traced& f, const Tensor& given, const Tensor& argument,
                 const Overlay* watcher) {
  if (!argument.tracked() || f.interior.contains(entry_of(argument)->number)) return;
  const auto is_argument = [&](const Overlay::Reading& reading) {
    return reading.first->identity() && &array_of(reading.second) == &array_of(argument);
  };
  if (watcher != nullptr && std::ranges::any_of(watcher->first_reads(), is_argument)) {
    fail(
        "{}: the function ignores its argument, and reads the Parameter that it came from; run the "
        "module on the argument, as in nn::with_parameters(layer, {{weight, layer.bias}})(x)",
        op);
  }
  if (given.tracked() && bypasses_arguments(f, given)) {
    fail(
        "{}: the function ignores its argument, and uses a captured tensor that depends on it; "
        "compute the result from the argument or, for one that is already recorded, use grad",
        op);
  }
}

Traced traced(std::string_view op, const TensorFunction& f, const Tensor& x) {
  check_argument(op, x);
  const EnableGrad recording;
  const std::uint64_t first = next_entry_number();
  const Tensors inputs{tracked_argument(x)};
  std::optional<Overlay> watcher;
  if (array_of(x).is_weight()) watcher.emplace();
  const OpenTransform open(op, inputs);
  const Tensor value = checked_value(op, f(inputs[0]));
  Traced function{{inputs, value}, {{value}, first}};
  require_use(op, function, x, inputs[0], watcher ? &*watcher : nullptr);
  return function;
}

Tensors Linearized::pull(const Tensor& dy, bool create_graph) const {
  return gradients_in(inputs, {value}, {dy}, create_graph);
}

Tensors Linearized::gradients(std::string_view op) const {
  if (value.numel() != 1) fail("{}: the function gave {}, not a scalar", op, value.shape());
  return pull(ones_like(value), true);
}

Tensors Traced::hvp(const Tensors& directions, const DerivativeOptions& options) const {
  return Nesting(interior, directions, options)
      .run("hvp",
           std::bind_front(gradients_in, linear.inputs, linear.gradients("hvp"), directions));
}

}  // namespace spool::detail

spool::Tensor spool::hvp(const TensorFunction& f, const Tensor& x, const Tensor& direction,
                         const DerivativeOptions& options) {
  detail::check_direction("hvp", x, direction);
  return detail::traced("hvp", f, x).hvp({direction}, options)[0];
}

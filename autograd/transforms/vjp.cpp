#include <algorithm>

#include <spool/autograd/derivatives.hpp>
#include <spool/autograd/ops/logic.hpp>
#include <spool/autograd/ops/views.hpp>
#include <spool/autograd/parameters/overlay.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/autograd/transforms/nesting.hpp>
#include <spool/autograd/transforms/traced.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool {

using detail::fail;
using detail::Tensors;
using detail::Traced;

namespace {

Gradients pulled_back(const detail::Linearized& f, const Tensor& dy, bool create_graph) {
  return detail::sweep({f.value}, {dy},
                       {.retain = true,
                        .create_graph = create_graph,
                        .targets = TensorList(f.inputs),
                        .stop_at_targets = true});
}

using Items = detail::pool::Vector<detail::LeafGradient>;

/// Some rows of a gradient, of which a repeated one counts only at its last place.
Tensor in_sparse_form(const Tensor& dense, const Tensor& rows) {
  const Tensor is_last = primitives::last_occurrences(rows, dense.size(0)) ==
                         detail::DeviceOf(rows).arange(rows.numel());
  return where(unsqueeze(is_last, 1), detail::rows_of(dense, rows), 0);
}

/// Puts the gradients that `f` gave for `dy` on the tape. Those that are a few rows stay so.
void defer(Items& items, const detail::Nesting& nesting, const std::shared_ptr<const Traced>& f,
           const Tensor& dy) {
  Tensors values;
  values.reserve(items.size());
  for (detail::LeafGradient& item : items) values.push_back(std::move(item.gradient.values));
  values = nesting.deferred("pullback", std::move(values), [f, dy, items] {
    const Gradients found = pulled_back(f->linear, dy, true);
    Tensors again;
    for (const auto& [leaf, gradient] : items) {
      const Tensor all = found.get_or_zeros(detail::stand_in_for(*detail::entry_of(leaf)));
      again.push_back(gradient.rows.defined() ? in_sparse_form(all, gradient.rows) : all);
    }
    return again;
  });
  for (std::size_t k = 0; k < items.size(); ++k) items[k].gradient.values = std::move(values[k]);
}

}  // namespace

Vjp detail::linearize(const std::function<Tensor(const std::vector<Tensor>&)>& f,
                      std::vector<Tensor> inputs) {
  const EnableGrad recording;
  const std::uint64_t first = next_entry_number();
  Tensors arguments;
  arguments.reserve(inputs.size());
  for (const Tensor& x : inputs)
    arguments.push_back(is_floating(x.dtype()) ? tracked_argument(x) : x);
  Overlay watcher;
  const Tensor value = [&] {
    const OpenTransform open("vjp", arguments);
    return f(arguments);
  }();
  const auto function =
      std::make_shared<Traced>(Traced{{std::move(arguments), value}, {{value}, first}});
  Tensors& targets = function->linear.inputs;
  for (std::size_t k = 0; k < inputs.size(); ++k)
    require_use("vjp", *function, inputs[k], targets[k], &watcher);
  for (const auto& [cell, parameter] : watcher.first_reads()) {
    // An update would have to copy a value that was kept here.
    if (parameter.tracked()) targets.push_back(stand_in_for(*entry_of(parameter)));
  }
  Pullback pullback;
  pullback.function_ = function;
  pullback.input_count_ = inputs.size();
  return {value, std::move(pullback)};
}

Cotangents Pullback::operator()(const Tensor& dy, const DerivativeOptions& options) const {
  if (!function_) fail("this Pullback is empty: it did not come from vjp");
  const detail::Nesting nesting(function_->interior, TensorList(&dy, 1), options);
  Gradients found = pulled_back(function_->linear, dy, nesting.creates_graph());
  Items& items = detail::GradientsAccess::items(found);
  if (nesting.defers()) defer(items, nesting, function_, dy);
  const std::span inputs = std::span(function_->linear.inputs).first(input_count_);
  Cotangents result;
  for (const Tensor& input : inputs)
    result.inputs.push_back(input.tracked() ? found.get_or_zeros(input) : Tensor());
  std::erase_if(items, [&](const detail::LeafGradient& item) {
    return std::ranges::any_of(
        inputs, [&](const Tensor& input) { return detail::entry_of(input) == item.leaf.get(); });
  });
  result.parameters = std::move(found);
  return result;
}

}  // namespace spool

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/adjoints.hpp>
#include <spool/autograd/per_example.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/autograd/transforms/nesting.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/layout/shapes.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool {

using detail::Entry;
using detail::fail;
using detail::GradientsAccess;
using detail::LeafGradient;
using detail::Tensors;

namespace {

bool is_parameter(const LeafGradient& item) {
  return entry_of(item.leaf)->kind == Entry::Kind::parameter;
}

bool comes_from_parameter(const Tensor& x) {
  return std::ranges::count(detail::entries_behind({x}), Entry::Kind::parameter, &Entry::kind) > 0;
}

/// `[examples * height, width]`, with the `[examples, count, width]` values added at each example's
/// own `[examples, count]` rows.
Tensor added_at(const Tensor& values, const Tensor& rows, Size height) {
  const detail::DeviceOf same_device(values);
  const Size examples = rows.size(0);
  const Tensor places = rows + height * unsqueeze(same_device.arange(examples), 1);
  return detail::spread_taken(flatten(values, 0, 1), 0, flatten(places),
                              {examples * height, values.size(2)});
}

}  // namespace

StackedGradients::StackedGradients(Tensor values, detail::pool::Vector<LeafGradient> gradients)
    : values_(std::move(values)), all_(GradientsAccess::make(std::move(gradients))) {}

Tensor StackedGradients::as_rows(const Tensor& gradients) const {
  return reshape(gradients, {values_.numel(),
                             detail::AroundAxes(gradients.shape(), 0, values_.rank() - 1).inner});
}

Tensor StackedGradients::operator[](const Tensor& x) const {
  const detail::Gradient* own = GradientsAccess::find(all_, detail::entry_of(x));
  if (own == nullptr || !own->rows.defined()) return all_[x];
  return reshape(added_at(own->values, own->rows, x.size(0)),
                 detail::prefixed(values_.numel(), x.shape()));
}

Tensor StackedGradients::norms(const Tensor& x) const {
  const detail::Gradient* own = GradientsAccess::find(all_, detail::entry_of(x));
  return reshape(vector_norm(as_rows(own != nullptr ? own->values : all_[x]), 2, 1),
                 values_.shape());
}

Tensor StackedGradients::norms() const {
  const auto& items = GradientsAccess::items(all_);
  const bool has_parameters = std::ranges::any_of(items, is_parameter);
  Tensors parts;
  for (const LeafGradient& item : items) {
    if (is_parameter(item) || !has_parameters)
      parts.push_back(norms(stand_in_for(*entry_of(item.leaf))));
  }
  return parts.empty() ? zeros_like(values_) : vector_norm(stack(parts), 2, 0);
}

Gradients StackedGradients::weighted_sum(const Tensor& weights) const {
  if (weights.shape() != values_.shape())
    fail("weighted_sum: the weights are {}, but the gradients are of {} values", weights.shape(),
         values_.shape());
  auto items = GradientsAccess::items(all_);
  for (auto& [leaf, gradient] : items) {
    const Tensor row = to(reshape(weights, {weights.numel()}), gradient.values.dtype());
    const Shape shape = entry_of(leaf)->shape();
    if (const Tensor rows = std::exchange(gradient.rows, {}); rows.defined()) {
      const Tensor weighted = gradient.values * reshape(row, {row.numel(), 1, 1});
      gradient.values = detail::spread_taken(flatten(weighted, 0, 1), 0, flatten(rows), shape);
    } else {
      gradient.values = reshape(matmul(row, as_rows(gradient.values)), shape);
    }
  }
  return GradientsAccess::make(std::move(items));
}

StackedGradients detail::gradients_of_each(FunctionRef<Tensor(const Tensors&)> loss,
                                           std::vector<Tensors> arguments,
                                           const VmapOptions& options) {
  constexpr std::string_view op = "per_example_gradients";
  if (options.out_axis != 0) fail("{}: the examples are always first, so out_axis must be 0", op);
  const auto refuse_inside_transform = [&, is_wanted = is_recording()](TensorList outputs) {
    if (!is_wanted) return;
    OpenTransform::refuse_plain_sweep(
        op, outputs,
        "use vmap of grad with {.create_graph = true} or, if a constant is meant, NoGrad");
  };
  for (const Tensors& argument : arguments) refuse_inside_transform(argument);
  // Each example's gradient in all the examples would be mostly zeros, and quadratic in size.
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    if (k < options.in_axes.size() && !options.in_axes[k]) continue;
    for (Tensor& x : arguments[k]) x = comes_from_parameter(x) ? x : value_of(x);
  }
  const EnableGrad recording;
  const std::uint64_t first = next_entry_number();
  std::optional<pool::Vector<LeafGradient>> items;
  const auto of_one = [&](const Tensors& inputs) {
    const Tensor value = loss(inputs);
    if (value.numel() != 1)
      fail("{}: the function gave {} for one example, not a scalar", op, value.shape());
    if (!value.tracked()) fail("{}: the loss depends on no Parameter, or only on frozen ones", op);
    refuse_inside_transform({value});
    // What the function has captured may be swept again, for the next chunk.
    auto found = GradientsAccess::items(sweep({value}, {ones_like(value)}, {.retain = true}));
    std::erase_if(found, [&](const LeafGradient& item) {
      return !is_parameter(item) && entry_of(item.leaf)->number >= first;
    });
    const auto leaf = [](const LeafGradient& item) { return item.leaf.get(); };
    if (items && !std::ranges::equal(found, *items, {}, leaf, leaf))
      fail("{}: one chunk of examples reached other Parameters than another; leave chunk_size at 0",
           op);
    Tensors results{reshape(value_of(value), {})};
    for (auto& [link, gradient] : items.emplace(std::move(found))) {
      results.push_back(gradient.values);
      if (gradient.rows.defined()) results.push_back(gradient.rows);
    }
    return results;
  };
  const Tensors results = run_mapped(of_one, arguments, options);
  for (auto next = results.begin() + 1; auto& [link, gradient] : items.value()) {
    gradient.values = *next++;
    if (gradient.rows.defined()) gradient.rows = *next++;
  }
  return {results[0], std::move(items).value()};
}

}  // namespace spool

#include <spool/autograd/detail/sweep.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/per_example.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/shapes.hpp>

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

}  // namespace

StackedGradients::StackedGradients(Tensor values, detail::pool::Vector<LeafGradient> gradients)
    : values_(std::move(values)), all_(GradientsAccess::make(std::move(gradients))) {}

Tensor StackedGradients::as_rows(const Tensor& gradients) const {
  return reshape(gradients, {values_.numel(),
                             detail::AroundAxes(gradients.shape(), 0, values_.rank() - 1).inner});
}

Tensor StackedGradients::norms(const Tensor& x) const {
  return reshape(vector_norm(as_rows((*this)[x]), 2, 1), values_.shape());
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
    gradient.values = reshape(matmul(row, as_rows(gradient.values)), entry_of(leaf)->shape());
  }
  return GradientsAccess::make(std::move(items));
}

StackedGradients detail::gradients_of_each(FunctionRef<Tensor(const Tensors&)> loss,
                                           std::vector<Tensors> arguments,
                                           const VmapOptions& options) {
  constexpr std::string_view op = "per_example_gradients";
  if (options.out_axis != 0) fail("{}: the examples are always first, so out_axis must be 0", op);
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
    for (const auto& [link, gradient] : items.emplace(std::move(found)))
      results.push_back(gradient.dense(entry_of(link)->shape()));
    return results;
  };
  const Tensors results = run_mapped(of_one, arguments, options);
  for (std::size_t k = 1; LeafGradient & item : items.value())
    item.gradient = {results[k++], {}, item.gradient.is_stale};
  return {results[0], std::move(items).value()};
}

}  // namespace spool

#include <spool/autograd/ops/joining.hpp>
#include <spool/autograd/ops/views.hpp>
#include <spool/autograd/transforms/units.hpp>
#include <spool/autograd/vmap.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {
namespace {

/// Sweeps go together until one tensor of them all would have this many elements.
constexpr Size elements_in_chunk = Size{1} << 20;

}  // namespace

Survey::Survey(const Linearized& f) {
  Size largest = std::max<Size>(f.value.numel(), 1);
  std::uint64_t first = next_entry_number();
  for (const Tensor& input : f.inputs) {
    first = std::min(first, entry_of(input)->number);
    largest = std::max(largest, input.numel());
  }
  bool saves_memory = false;
  for (const Entry* entry : entries_behind({f.value}, first)) {
    if (entry->number < first || entry->is_leaf()) continue;
    const std::string_view op = entry->op.text;
    has_hook |= op == "hook";
    saves_memory |= op == "checkpoint" || op == "attention";
    Size elements = 1;
    for (const Size size : entry->sizes()) elements *= size;
    for (const Level& level : entry->levels()) elements *= level.size;
    largest = std::max(largest, elements);
  }
  sweeps_in_chunk = has_hook || saves_memory ? 1 : std::max<Size>(elements_in_chunk / largest, 1);
}

Tensors over_units(const Tensor& x, Size chunk, FunctionRef<Tensors(const Tensor&)> f) {
  const Size count = x.numel();
  const DType dtype = widened(x.dtype());
  Size next = 0;
  const auto at_next = [&](const Tensor& place) {
    if (const Batch* batch = batch_in(place)) {
      const Size first = std::exchange(next, next + batch->level.size);
      return f(reshape(unit_vectors(batch->level, first, count, dtype, x.device()), x.shape()));
    }
    Tensor unit = DeviceOf(x).zeros({count}, dtype);
    primitives::add_into_slice(unit, {0, next++, 1}, DeviceOf(x).ones({1}, dtype));
    return f(reshape(unit, x.shape()));
  };
  if (chunk > 1 && count > 1)
    return vmap(at_next,
                {.chunk_size = chunk, .share_randomness = true})(placeholder({count}, dtype));
  std::vector<Tensors> rows;
  while (next < count) {
    const Tensors results = at_next({});
    rows.resize(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) rows[i].push_back(results[i]);
  }
  Tensors stacks;
  for (const Tensors& each : rows) stacks.push_back(stack(each));
  return stacks;
}

}  // namespace spool::detail

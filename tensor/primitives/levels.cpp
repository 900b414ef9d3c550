#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/layout/shapes.hpp>
#include <spool/tensor/primitives/primitives.hpp>

namespace spool::detail {
namespace {

bool is_later(const Batch* batch, const Level& level) {
  return batch != nullptr && batch->level.number > level.number;
}

}  // namespace

constinit thread_local std::span<const Level> open_levels;

Levels levels_of(const Tensor& x) {
  Levels levels;
  for (const Batch* batch = batch_in(x); batch != nullptr; batch = batch_in(batch->inner))
    levels.push_back(batch->level);
  return levels;
}

bool has_level(const Tensor& x, const Level& level) {
  const Batch* batch = batch_in(x);
  return batch != nullptr && (batch->level == level || has_level(batch->inner, level));
}

// A backward pass may enter or leave a level that lies beneath later ones.

Tensor batched(const Tensor& x, const Level& level) {
  if (const Batch* batch = batch_in(x); is_later(batch, level))
    return batched(batched(primitives::transposed(batch->inner, 0, 1), level), batch->level);
  return TensorAccess::make(make_array_over(std::make_unique<Batch>(level, value_of(x)), nullptr,
                                            spliced(x.shape(), 0, {}), x.dtype()));
}

Tensor unit_vectors(const Level& level, Size first, Size length, DType dtype, Device device) {
  Tensor rows = primitives::filled(device, {level.size, length}, 0.0, dtype);
  primitives::write_region(rows, {{level.size}, {length + 1}, first},
                           primitives::filled(device, {}, 1.0, dtype));
  auto batch = std::make_unique<Batch>(level, std::move(rows));
  batch->first_unit = first;
  return TensorAccess::make(make_array_over(std::move(batch), nullptr, {length}, dtype));
}

Tensor stacked(const Tensor& x, const Level& level) {
  const Batch* batch = batch_in(x);
  if (is_later(batch, level))
    return batched(primitives::transposed(stacked(batch->inner, level), 0, 1), batch->level);
  if (batch != nullptr && batch->level == level) return batch->inner;
  return primitives::expanded(x, prefixed(level.size, x.shape()));
}

Tensor stacked_to_broadcast(const Tensor& x, const Level& level, Size rank) {
  if (!has_level(x, level)) return value_of(x);
  if (x.rank() == rank) return stacked(x, level);
  Shape shape = x.shape();
  while (shape.size() < rank) shape.insert(0, 1);
  return primitives::reshaped(stacked(x, level), prefixed(level.size, shape));
}

Tensor over_examples(std::span<Tensor> operands, FunctionRef<Tensor()> map) {
  std::optional<Level> latest;
  for (const Tensor& x : operands) {
    const Batch* batch = batch_in(x);
    if (batch != nullptr && (!latest || is_later(batch, *latest))) latest = batch->level;
  }
  if (!latest) return map();
  Size rank = 0;
  for (const Tensor& x : operands) rank = std::max(rank, x.rank());
  for (Tensor& x : operands) x = stacked_to_broadcast(x, *latest, rank);
  return batched(over_examples(operands, map), *latest);
}

Tensor lifted_to(const Tensor& x, const Level& level) {
  return has_level(x, level) ? x : batched(stacked(x, level), level);
}

Tensor all_examples(const Tensor& x) {
  const Batch* batch = batch_in(x);
  return batch == nullptr ? value_of(x) : all_examples(batch->inner);
}

void refuse_batched(std::string_view op, const Tensor& x, std::string_view remedy) {
  const Batch* batch = batch_in(x);
  if (batch == nullptr) return;
  fail("{}: under vmap, this {} tensor has a value for each of {} examples; {}", op, x.shape(),
       batch->level.size,
       !remedy.empty()
           ? remedy
           : "return it and read it outside, use where() in place of a branch, or wrap the "
             "function that reads it in looped()");
}

OpenLevels OpenLevels::with(const Level& level) {
  Levels levels = now();
  levels.push_back(level);
  return OpenLevels(std::move(levels));
}

OpenLevels OpenLevels::without(const Level& level) {
  Levels levels = now();
  std::erase(levels, level);
  return OpenLevels(std::move(levels));
}

Tensor drawn_for_each(const Shape& shape, FunctionRef<Tensor(const Shape&)> draw) {
  if (open_levels.empty()) return draw(shape);
  const Level level = open_levels.back();
  const OpenLevels outside = OpenLevels::without(level);
  if (level.shares_draws) return drawn_for_each(shape, draw);
  return batched(drawn_for_each(prefixed(level.size, shape), draw), level);
}

Tensor lifted_for_draws(Tensor x) {
  for (const Level& level : open_levels) x = level.shares_draws ? x : lifted_to(x, level);
  return x;
}

}  // namespace spool::detail

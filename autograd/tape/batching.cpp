#include <spool/autograd/record.hpp>
#include <spool/autograd/tape/batching.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/layout/shapes.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {
namespace {

constinit thread_local const SweepLevels* innermost_sweep = nullptr;

/// `record` would give the value every level of its input, so the input shows it none.
Tensor record_outside(const OpName& op, Tensor value, const Tensor& x, const auto& backward) {
  if (!x.tracked() || recorder.paused) return value;
  return record(op, std::move(value), wrt(stand_in_for(*entry_of(x)), backward));
}

/// Each example's own gradient in `[examples, ...]`: `dy` in its row, and zeros in the others.
Tensor in_own_row(const Tensor& dy, const Level& level) {
  const Tensor row = batched(DeviceOf(dy).arange(level.size), level);
  Tensor rows = DeviceOf(dy).zeros(prefixed(level.size, dy.shape()), dy.dtype());
  primitives::add_at(rows, 0, row, dy);
  const auto own_row = [=](const Tensor& all) {
    return record("vmap", primitives::take(all, 0, row),
                  wrt(all, [level](const Tensor& again) { return in_own_row(again, level); }));
  };
  return record("vmap", std::move(rows), wrt(dy, own_row));
}

}  // namespace

Tensor enter(const Tensor& x, const Level& level) {
  return record("vmap", batched(x, level), wrt(x, [level](const Tensor& dy) {
                  return SweepLevels::keeps_apart(level) ? in_own_row(dy, level) : leave(dy, level);
                }));
}

Tensor leave(const Tensor& x, const Level& level) {
  if (!has_level(x, level)) return broadcast(x, prefixed(level.size, x.shape()));
  return record_outside("vmap", stacked(x, level), x,
                        [level](const Tensor& dy) { return enter(dy, level); });
}

Tensors example_of(TensorList tensors, const Level& level, Size example) {
  Tensors own;
  for (const Tensor& x : tensors) own.push_back(has_level(x, level) ? leave(x, level)[example] : x);
  return own;
}

Tensor sum_over(const Tensor& x, const Level& level) {
  return record_outside("vmap", primitives::summed_to(stacked(x, level), x.shape()), x, pass_on);
}

Tensor repeat_over(const Tensor& x, const Level& level) {
  return record("vmap", lifted_to(x, level), wrt(x, pass_on));
}

OpenLevels levels_for_backward(std::span<const Level> levels) {
  Levels all(levels.begin(), levels.end());
  for (const Level& open : open_levels) {
    if (std::ranges::count(levels, open) == 0)
      all.push_back({open.number, open.size, true, open.backend});
  }
  std::ranges::sort(all, {}, &Level::number);
  return OpenLevels(std::move(all));
}

SweepLevels::SweepLevels(TensorList outputs, TensorList seeds)
    : outer_(std::exchange(innermost_sweep, this)) {
  for (const TensorList tensors : {outputs, seeds}) {
    for (const Tensor& x : tensors) std::ranges::copy(levels_of(x), std::back_inserter(levels_));
  }
}

SweepLevels::~SweepLevels() { innermost_sweep = outer_; }

bool SweepLevels::keeps_apart(const Level& level) {
  return innermost_sweep != nullptr && std::ranges::count(innermost_sweep->levels_, level) > 0;
}

}  // namespace spool::detail

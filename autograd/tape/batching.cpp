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
Tensor record_outside(const OpName& op, Tensor value, const Tensor& x, const auto& backward,
                      auto tangent) {
  if (!x.tracked() || recorder.paused) return value;
  return record(op, std::move(value), wrt(stand_in_for(*entry_of(x)), backward, tangent));
}

Tensor own_row(const Tensor& all, const Level& level);

/// Each example's own gradient in `[examples, ...]`: `dy` in its row, and zeros in the others.
Tensor in_own_row(const Tensor& dy, const Level& level) {
  const Tensor row = batched(DeviceOf(dy).arange(level.size), level);
  Tensor rows = DeviceOf(dy).zeros(prefixed(level.size, dy.shape()), dy.dtype());
  primitives::add_at(rows, 0, row, dy);
  return record("vmap", std::move(rows),
                wrt(
                    dy, [level](const Tensor& all) { return own_row(all, level); },
                    [level](const Tensor& dx) { return in_own_row(dx, level); }));
}

/// Its adjoint.
Tensor own_row(const Tensor& all, const Level& level) {
  return record("vmap", primitives::take(all, 0, batched(DeviceOf(all).arange(level.size), level)),
                wrt(
                    all, [level](const Tensor& dy) { return in_own_row(dy, level); },
                    [level](const Tensor& dx) { return own_row(dx, level); }));
}

}  // namespace

Tensor enter(const Tensor& x, const Level& level) {
  return record("vmap", batched(x, level),
                wrt(
                    x,
                    [level](const Tensor& dy) {
                      return SweepLevels::keeps_apart(level) ? in_own_row(dy, level)
                                                             : leave(dy, level);
                    },
                    [level](const Tensor& dx) {
                      // In a loop over the examples, what they share may still have a tangent for
                      // each.
                      return has_level(dx, level) ? own_row(dx, level) : enter(dx, level);
                    }));
}

Tensor leave(const Tensor& x, const Level& level) {
  if (!has_level(x, level)) return broadcast(x, prefixed(level.size, x.shape()));
  return record_outside(
      "vmap", stacked(x, level), x, [level](const Tensor& dy) { return enter(dy, level); },
      [level](const Tensor& dx) { return leave(dx, level); });
}

Tensors example_of(TensorList tensors, const Level& level, Size example) {
  Tensors own;
  for (const Tensor& x : tensors) own.push_back(has_level(x, level) ? leave(x, level)[example] : x);
  return own;
}

Tensor sum_over(const Tensor& x, const Level& level) {
  return record_outside(
      "vmap", primitives::summed_to(stacked(x, level), x.shape()), x, pass_on,
      [level](const Tensor& dx) { return sum_over(repeat_over(dx, level), level); });
}

Tensor repeat_over(const Tensor& x, const Level& level) {
  return record_pointwise("vmap", lifted_to(x, level), wrt(x, pass_on));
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

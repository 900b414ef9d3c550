#include <spool/autograd/tape/accumulator.hpp>
#include <spool/autograd/tape/batching.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {
namespace {

/// An f32 sum of this many terms keeps five digits.
constexpr Size longest_sum = 1024;

bool may_add_into(const Tensor& x) { return may_overwrite_gradients() && layout::is_spare(x); }

}  // namespace

Tensor take_joined(pool::Vector<Tensor>& parts, Size rows) {
  const Shape shape = resized(parts[0].shape(), 0, rows);
  Tensor result = parts.size() == 1 ? std::move(parts[0]) : primitives::joined(parts, 0, shape);
  parts.clear();
  return result;
}

void accumulate(Accumulator& total, Tensor&& gradient) {
  if (creates_graph()) [[unlikely]]
    gradient = recorder.gradient_check->checked(std::move(gradient));
  total.add(std::move(gradient));
}

Tensor fitted_tangent(Tensor tangent, const Shape& shape, DType dtype, Device device) {
  if (!tangent.defined()) fail("it returned an undefined tensor");
  if (!creates_graph()) TensorAccess::set_link(tangent, {});
  if (tangent.dtype() != dtype) tangent = as_dtype(tangent, dtype);
  if (tangent.device() != device) tangent = on_device(tangent, device);
  if (tangent.shape() == shape) return tangent;
  if (!broadcasts_to(tangent.shape(), shape))
    fail("it returned a tangent of shape {} for a result of shape {}", tangent.shape(), shape);
  return broadcast(tangent, shape);
}

[[gnu::noinline]] void Accumulator::fit(Tensor& gradient) const {
  if (terms_ == Of::tangents) {
    gradient = fitted_tangent(std::move(gradient), target_.shape(), target_.dtype, target_.device);
    return;
  }
  if (!gradient.defined()) fail("it returned an undefined tensor");
  if (const Shape shape = target_.shape(); gradient.shape() != shape) {
    if (!broadcasts_to(shape, gradient.shape()))
      fail("it returned a gradient of shape {} for an input of shape {}", gradient.shape(), shape);
    gradient = sum_to(gradient, shape);
  }
  if (!creates_graph()) TensorAccess::set_link(gradient, {});
  if (gradient.dtype() != target_.dtype) gradient = as_dtype(gradient, target_.dtype);
  if (gradient.device() != target_.device) gradient = on_device(gradient, target_.device);
  gradient = at_own_levels(std::move(gradient));
}

std::optional<Level> Accumulator::level_to_sum(const Tensor& a, const Tensor& b) const {
  if (terms_ == Of::tangents) return {};
  for (const Tensor* x : {&a, &b}) {
    for (const Batch* batch = batch_in(*x); batch != nullptr; batch = batch_in(batch->inner)) {
      if (std::ranges::count(target_.levels(), batch->level) == 0 &&
          !SweepLevels::keeps_apart(batch->level))
        return batch->level;
    }
  }
  return {};
}

Tensor Accumulator::at_own_levels(Tensor gradient) const {
  if (terms_ == Of::tangents) return gradient;
  while (const std::optional<Level> level = level_to_sum(gradient))
    gradient = sum_over(gradient, *level);
  for (const Level& level : target_.levels()) {
    if (!has_level(gradient, level) && !SweepLevels::keeps_apart(level))
      gradient = repeat_over(gradient, level);
  }
  return gradient;
}

void Accumulator::add(Tensor&& gradient) {
  if (!gradient.defined() || gradient.tracked() || !target_.matches(array_of(gradient)))
    fit(gradient);
  if (dense_.defined()) return add_fitted(gradient);
  std::construct_at(&dense_, std::move(gradient));
}

[[gnu::noinline]] void Accumulator::add_fitted(Tensor& gradient) {
  if (may_add_into(dense_)) {
    primitives::add_into(dense_, gradient);
  } else if (may_add_into(gradient)) {
    primitives::add_into(gradient, dense_);
    dense_ = std::move(gradient);
  } else {
    dense_ = sum_of(dense_, gradient);
  }
  if (target_.is_leaf() && !primitives::are_on_cpu(dense_)) fusion::hasten(dense_);
  count_addition();
}

void Accumulator::add(const Gradient& gradient) {
  if (!gradient.rows.defined()) return add(Tensor(gradient.values));
  add_at(0, gradient.rows, gradient.values);
}

void Accumulator::add_at(Size axis, const Tensor& indices, const Tensor& values) {
  if (recorder.observer != nullptr) note_latest(values);
  const Size count = indices.numel();
  const bool stays_sparse = target_.is_leaf() && target_.rank == 2 && axis == 0 &&
                            !dense_.defined() && extras().rows + count < target_.sizes()[0];
  if (!stays_sparse) {
    primitives::add_at(writable_sum_or_zeros(), axis, indices, values);
    return count_addition(target_.sizes()[axis]);
  }
  extras_->rows += count;
  extras_->row_indices.push_back(moved(primitives::reshaped(indices, {count}), values.device()));
  extras_->row_values.push_back(primitives::as_rows(values));
}

Tensor& Accumulator::writable_sum() {
  if (dense_.defined()) primitives::make_writable(dense_);
  return dense_;
}

Tensor& Accumulator::writable_sum_or_zeros() {
  if (!dense_.defined()) dense_ = DeviceOf(target_.device).zeros(target_.shape(), target_.dtype);
  return writable_sum();
}

void Accumulator::count_addition(Size positions) {
  if (++additions_ >= longest_sum + positions) [[unlikely]]
    carry();
}

[[gnu::noinline]] void Accumulator::carry() {
  additions_ = 0;
  if (target_.dtype != DType::f32) return;
  Tensor& carried = extras().carried;
  const Tensor part = as_dtype(std::exchange(dense_, {}), widest_float(target_.device));
  carried = carried.defined() ? sum_of(carried, part) : part;
}

Tensor Accumulator::latest() {
  return extras_ && extras_->latest.defined() ? std::exchange(extras_->latest, {}) : total();
}

Accumulator::Extras& Accumulator::extras() {
  if (!extras_) extras_ = pool::make<Extras>();
  return *extras_;
}

Gradient Accumulator::take_rows() {
  const Size count = std::exchange(extras_->rows, 0);
  return {take_joined(extras_->row_values, count), take_joined(extras_->row_indices, count)};
}

void Accumulator::flush() {
  for (const auto& kind : std::exchange(extras_->kinds, {})) kind->flush(*this);
  if (!extras_->row_indices.empty()) {
    const Gradient sparse = take_rows();
    primitives::add_at(writable_sum_or_zeros(), 0, sparse.rows, sparse.values);
  }
  if (!extras_->carried.defined()) return;
  if (dense_.defined()) carry();
  dense_ = as_dtype(std::exchange(extras_->carried, {}), DType::f32);
}

Gradient Accumulator::finish() {
  if (!extras_) return {std::move(dense_)};
  const bool is_sparse = !extras_->row_indices.empty() && extras_->kinds.empty() &&
                         !dense_.defined() && !extras_->carried.defined();
  Gradient result =
      is_sparse ? take_rows().merged(target_.sizes()[0]) : Gradient{std::move(total())};
  result.is_stale = extras_->is_stale;
  return result;
}

}  // namespace spool::detail

#include <spool/autograd/detail/accumulator.hpp>
#include <spool/autograd/detail/recorded_backward.hpp>
#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/autograd/ops/detail/adjoints.hpp>
#include <spool/autograd/ops/joining.hpp>
#include <spool/autograd/ops/products.hpp>
#include <spool/autograd/ops/views.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/copy.hpp>
#include <spool/tensor/kernels/matmul.hpp>

namespace spool::detail {
namespace {

/// A product over this many rows runs at the machine's full speed.
constexpr Size rows_per_product = 128;

/// An f32 sum of this many terms keeps five digits.
constexpr Size longest_sum = 1024;

/// Joins tensors along their first axis, which then has `rows`, and lets go of them.
Tensor take_joined(pool::Vector<Tensor>& parts, Size rows) {
  Shape shape = parts[0].shape();
  shape[0] = rows;
  Tensor result = parts.size() == 1 ? std::move(parts[0]) : kernels::joined(parts, 0, shape);
  parts.clear();
  return result;
}

Tensor recorded_rows(const Tensor& x) {
  const kernels::AroundAxes last(x.shape(), x.rank() - 1);
  return reshape(x, {last.outer, last.size});
}

}  // namespace

void accumulate(Accumulator& total, Tensor&& gradient) {
  if (!recorder.paused) [[unlikely]]
    gradient = recorder.recorded_backward->checked(std::move(gradient));
  total.add(std::move(gradient));
}

[[gnu::noinline]] void Accumulator::fit(Tensor& gradient) const {
  if (!gradient.defined()) fail("it returned an undefined tensor");
  if (const Shape shape = target_.shape(); gradient.shape() != shape) {
    if (!kernels::broadcasts_to(shape, gradient.shape()))
      fail("it returned a gradient of shape {} for an input of shape {}", gradient.shape(), shape);
    gradient = sum_to(gradient, shape);
  }
  if (recorder.paused) TensorAccess::set_link(gradient, {});
  if (gradient.dtype() != target_.dtype) gradient = to(gradient, target_.dtype);
}

void Accumulator::add(Tensor&& gradient) {
  if (!gradient.defined() || gradient.tracked() || !target_.matches(array_of(gradient)))
    fit(gradient);
  if (dense_.defined()) return add_fitted(gradient);
  std::construct_at(&dense_, std::move(gradient));
}

[[gnu::noinline]] void Accumulator::add_fitted(Tensor& gradient) {
  if (recorder.paused && !kernels::is_spare(dense_)) std::swap(dense_, gradient);
  if (recorder.paused && kernels::is_spare(dense_)) {
    kernels::add_into(dense_, gradient);
  } else {
    dense_ = dense_ + gradient;
  }
  count_addition();
}

/// An addition to one of several `positions` counts for less.
void Accumulator::count_addition(Size positions) {
  if (++additions_ >= longest_sum + positions) [[unlikely]]
    carry();
}

[[gnu::noinline]] void Accumulator::carry() {
  additions_ = 0;
  if (target_.dtype != DType::f32) return;
  Tensor& carried = deferred().carried;
  const Tensor part = to(std::exchange(dense_, {}), DType::f64);
  carried = carried.defined() ? carried + part : part;
}

void Accumulator::add(const ProductGradient& gradient) {
  if (!recorder.paused) {
    return add(matmul(transpose(recorded_rows(gradient.left)), recorded_rows(gradient.right)));
  }
  Tensor left = kernels::as_rows(gradient.left);
  if (left.size(0) >= rows_per_product) return multiply(left, gradient.right);
  Pending& products = deferred().products;
  products.rows += left.size(0);
  products.first.push_back(std::move(left));
  products.second.push_back(kernels::as_rows(gradient.right));
  if (products.rows >= rows_per_product) flush_products();
}

void Accumulator::add(const SliceGradient& gradient) {
  const auto& [values, range] = gradient;
  if (recorder.paused) {
    kernels::add_into_slice(writable_total(), range, values);
    if (recorder.observer != nullptr)
      deferred().latest = kernels::copied(kernels::sliced(dense_, range));
    return count_addition(target_.sizes()[range.axis]);
  }
  deferred().slices.push_back(values);
  deferred().slice_ranges.push_back(range);
  if (recorder.observer != nullptr) deferred().latest = values;
}

void Accumulator::add(const Gradient& gradient) {
  if (!gradient.rows.defined()) return add(Tensor(gradient.values));
  add(TakenGradient{gradient.values, 0, gradient.rows});
}

void Accumulator::add(const TakenGradient& gradient) {
  const auto& [values, axis, indices] = gradient;
  if (recorder.observer != nullptr) deferred().latest = values;
  if (!recorder.paused) return deferred().taken.push_back(gradient);
  const Size count = indices.numel();
  const bool stays_sparse = target_.is_leaf() && target_.rank == 2 && axis == 0 &&
                            !dense_.defined() && deferred().rows.rows + count < target_.sizes()[0];
  if (!stays_sparse) {
    kernels::add_at(writable_total(), axis, indices, values);
    return count_addition(target_.sizes()[axis]);
  }
  Pending& rows = deferred().rows;
  rows.rows += count;
  rows.first.push_back(kernels::reshaped(indices, {count}));
  rows.second.push_back(kernels::as_rows(values));
}

Tensor Accumulator::latest() {
  return deferred_ && deferred_->latest.defined() ? std::exchange(deferred_->latest, {}) : total();
}

Accumulator::Deferred& Accumulator::deferred() {
  if (!deferred_) deferred_ = pool::make<Deferred>();
  return *deferred_;
}

const Tensor& Accumulator::writable_total() {
  if (dense_.defined()) {
    kernels::make_writable(dense_);
  } else {
    dense_ = zeros(target_.shape(), target_.dtype);
  }
  return dense_;
}

void Accumulator::multiply(const Tensor& left, const Tensor& right) {
  const bool adds = dense_.defined();
  if (!adds) dense_ = uninitialized(target_.shape(), target_.dtype);
  kernels::transposed_product(left, right, writable_total(), adds);
  count_addition();
}

void Accumulator::flush_products() {
  Pending& products = deferred().products;
  const Size rows = std::exchange(products.rows, 0);
  multiply(take_joined(products.first, rows), take_joined(products.second, rows));
}

kernels::Rows Accumulator::take_rows() {
  Pending& rows = deferred().rows;
  const Size count = std::exchange(rows.rows, 0);
  return {take_joined(rows.first, count), take_joined(rows.second, count)};
}

void Accumulator::flush_recorded() {
  const Shape shape = target_.shape();
  if (const auto slices = std::exchange(deferred_->slices, {}); !slices.empty())
    add(spread_slices(slices, std::exchange(deferred_->slice_ranges, {}), shape));
  const auto taken = std::exchange(deferred_->taken, {});
  for (Size axis = 0; axis < shape.size() && !taken.empty(); ++axis) {
    Tensors values, indices;
    for (const TakenGradient& part : taken) {
      if (part.axis != axis) continue;
      Shape sizes = shape;
      sizes[axis] = part.indices.numel();
      values.push_back(reshape(part.values, sizes));
      indices.push_back(flatten(part.indices));
    }
    if (!values.empty()) add(spread_taken(cat(values, axis), axis, cat(indices), shape));
  }
}

void Accumulator::flush() {
  if (!recorder.paused) flush_recorded();
  if (!deferred_->products.first.empty()) flush_products();
  if (!deferred_->rows.first.empty()) {
    const auto [indices, values] = take_rows();
    kernels::add_at(writable_total(), 0, indices, values);
  }
  if (!deferred_->carried.defined()) return;
  if (dense_.defined()) carry();
  dense_ = to(std::exchange(deferred_->carried, {}), DType::f32);
}

Gradient Accumulator::finish() {
  if (!deferred_) return {std::move(dense_)};
  const bool is_sparse = !deferred_->rows.first.empty() && deferred_->products.first.empty() &&
                         !dense_.defined() && !deferred_->carried.defined();
  if (!is_sparse) return {std::move(total()), {}, deferred_->is_stale};
  auto [indices, values] = kernels::merged(take_rows());
  return {std::move(values), std::move(indices), deferred_->is_stale};
}

}  // namespace spool::detail

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/adjoints.hpp>
#include <spool/autograd/ops/detail/deferred_gradients.hpp>
#include <spool/autograd/tape/accumulator.hpp>
#include <spool/autograd/tape/batching.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail {
namespace {

/// A product over this many rows runs at the machine's full speed.
constexpr Size rows_per_product = 128;

void add_product(Accumulator& total, const Tensor& left, const Tensor& right) {
  primitives::add_transposed_product(total.writable_sum(), left, right);
  total.count_addition();
}

struct Products final : Deferred {
  void flush(Accumulator& total) override {
    if (lefts.empty()) return;
    const Size count = std::exchange(rows, 0);
    add_product(total, take_joined(lefts, count), take_joined(rights, count));
  }

  pool::Vector<Tensor> lefts, rights;
  Size rows = 0;
};

// Under `create_graph`, each of these two is spread out by one op at the end.

struct RecordedSlices final : Deferred {
  void flush(Accumulator& total) override {
    total.add(spread_slices(values, ranges, total.target().shape()));
  }

  pool::Vector<Tensor> values;
  pool::Vector<Range> ranges;
};

struct RecordedTakes final : Deferred {
  void flush(Accumulator& total) override {
    const Shape shape = total.target().shape();
    for (Size axis = 0; axis < shape.size(); ++axis) {
      Tensors values, indices;
      for (const TakenGradient& part : parts) {
        if (part.axis != axis) continue;
        values.push_back(reshape(part.values, resized(shape, axis, part.indices.numel())));
        indices.push_back(flatten(part.indices));
      }
      if (!values.empty()) total.add(spread_taken(cat(values, axis), axis, cat(indices), shape));
    }
  }

  pool::Vector<TakenGradient> parts;
};

/// The product, summed on the way over the leading axes that `target` lacks, if a matrix for each
/// of their positions would be larger than the factors.
Tensor product_for(const Shape& target, const Tensor& left, const Tensor& right) {
  const Size m = left.size(-2), k = left.size(-1), n = right.size(-1);
  if (m * n <= k * (m + n)) return matmul(left, right);
  const Shape batch = broadcast_shape(batch_of(left), batch_of(right)).value();
  Axes order, summed;
  Shape kept = batch;
  for (Size axis = 0; axis < batch.size(); ++axis) {
    const Size from_end = axis - batch.size() - 2;
    const bool is_summed = batch[axis] > 1 && (-from_end > target.size() || target[from_end] == 1);
    (is_summed ? summed : order).push_back(axis);
    if (is_summed) kept[axis] = 1;
  }
  if (summed.empty()) return matmul(left, right);
  const Size first_summed = order.size();
  for (const Size axis : summed) order.push_back(axis);
  for (const Size axis : {0, 1}) order.push_back(batch.size() + axis);
  const auto as_further_rows = [&](const Tensor& x) {
    return flatten(permute(broadcast_to(x, with_matrix(batch, k, x.size(-1))), order), first_summed,
                   -2);
  };
  return reshape(matmul(transpose(as_further_rows(transpose(left))), as_further_rows(right)),
                 with_matrix(kept, m, n));
}

Tensor recorded_rows(const Tensor& x) {
  const AroundAxes last(x.shape(), x.rank() - 1);
  return reshape(x, {last.outer, last.size});
}

}  // namespace

void accumulate(Accumulator& total, const ProductGradient& gradient) {
  if (const auto level = total.level_to_sum(gradient.left, gradient.right))
    return accumulate(total,
                      ProductGradient{leave(gradient.left, *level), leave(gradient.right, *level)});
  if (creates_graph())
    return total.add(
        matmul(transpose(recorded_rows(gradient.left)), recorded_rows(gradient.right)));
  Tensor left = primitives::as_rows(gradient.left);
  if (left.size(0) >= rows_per_product) return add_product(total, left, gradient.right);
  auto& products = total.deferred<Products>();
  products.rows += left.size(0);
  products.lefts.push_back(std::move(left));
  products.rights.push_back(primitives::as_rows(gradient.right));
  if (products.rows >= rows_per_product) products.flush(total);
}

void accumulate(Accumulator& total, const MatrixGradient& gradient) {
  const auto& [left, right] = gradient;
  const auto level = total.level_to_sum(left, right);
  if (!level) return accumulate(total, product_for(total.target().shape(), left, right));
  const auto as_further_rows = [&](const Tensor& x) {
    Axes order = axes_but(x.rank() + 1, AxisSet().set(0));
    order.insert(x.rank() - 2, 0);
    return flatten(permute(leave(x, *level), order), -3, -2);
  };
  accumulate(total,
             MatrixGradient{transpose(as_further_rows(transpose(left))), as_further_rows(right)});
}

void accumulate(Accumulator& total, const SliceGradient& gradient) {
  const Tensor values = total.at_own_levels(gradient.values);
  const Range& range = gradient.range;
  if (creates_graph()) {
    auto& slices = total.deferred<RecordedSlices>();
    slices.values.push_back(values);
    slices.ranges.push_back(range);
    if (recorder.observer != nullptr) total.note_latest(values);
    return;
  }
  Tensor& sum = total.writable_sum_or_zeros();
  primitives::add_into_slice(sum, range, values);
  if (recorder.observer != nullptr)
    total.note_latest(primitives::copied(primitives::sliced(sum, range)));
  total.count_addition(total.target().sizes()[range.axis]);
}

void accumulate(Accumulator& total, const TakenGradient& gradient) {
  const auto& [values, axis, indices] = gradient;
  if (const auto level = total.level_to_sum(indices)) {
    Axes order = axes_but(values.rank() + 1, AxisSet().set(0));
    order.insert(axis, 0);
    return accumulate(
        total, TakenGradient{permute(leave(values, *level), order), axis, leave(indices, *level)});
  }
  if (const auto level = total.level_to_sum(values))
    return accumulate(total, TakenGradient{sum_over(values, *level), axis, indices});
  if (!creates_graph()) return total.add_at(axis, indices, values);
  total.deferred<RecordedTakes>().parts.push_back(gradient);
  if (recorder.observer != nullptr) total.note_latest(values);
}

}  // namespace spool::detail

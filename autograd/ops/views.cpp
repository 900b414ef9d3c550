#include <algorithm>

#include <spool/autograd/ops/detail/adjoints.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/detail/deferred_gradients.hpp>
#include <spool/autograd/ops/views.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool {

using detail::checked_axis;
using detail::fail;

namespace {

Tensor with_shape(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return record("reshape", primitives::reshaped(x, shape),
                wrt(
                    x, [old = x.shape()](const Tensor& dy) { return with_shape(dy, old); },
                    [](const Tensor& dx) { return with_shape(dx, detail::result_shape()); }));
}

Tensor spread_diagonal(const Tensor& values, const Shape& shape, Size offset, Size first,
                       Size second) {
  Tensor result = detail::DeviceOf(values).zeros(shape, values.dtype());
  primitives::write_through(
      result,
      [&](const Tensor& all) { return primitives::diagonal_of(all, offset, first, second); },
      values);
  return record("diag_embed", std::move(result),
                wrt(
                    values, [=](const Tensor& dy) { return diagonal(dy, offset, first, second); },
                    [=](const Tensor& dx) {
                      return spread_diagonal(dx, detail::result_shape(), offset, first, second);
                    }));
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  Shape sizes = shape;
  const Size free_axis = std::ranges::find(shape, -1) - shape.begin();
  if (free_axis < shape.size()) sizes[free_axis] = 1;
  bool fits = std::ranges::all_of(sizes, [](Size size) { return size >= 0; });
  if (fits && free_axis < shape.size()) {
    fits = sizes.numel() > 0;
    if (fits) sizes[free_axis] = x.numel() / sizes.numel();
  }
  if (!fits || sizes.numel() != x.numel()) {
    fail("reshape: {}, with {} elements, cannot become {}", x.shape(), x.numel(), shape);
  }
  return with_shape(x, sizes);
}

Tensor flatten(const Tensor& x, Size first, Size last) {
  first = checked_axis("flatten", first, x);
  last = checked_axis("flatten", last, x);
  if (first > last) fail("flatten: the first axis, {}, comes after the last, {}", first, last);
  Shape shape = x.rank() == 0 ? Shape{1} : x.shape();
  for (; last > first; --last) {
    shape[last - 1] *= shape[last];
    shape.erase(last);
  }
  return with_shape(x, shape);
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  const detail::AxisSet chosen = detail::checked_axes("squeeze", axes, x);
  Shape shape;
  for (Size axis = 0; axis < x.rank(); ++axis) {
    if (!chosen[axis] || x.size(axis) != 1) shape.push_back(x.size(axis));
  }
  return with_shape(x, shape);
}

Tensor unsqueeze(const Tensor& x, Size axis) {
  Shape shape = x.shape();
  shape.insert(checked_axis("unsqueeze", axis, shape, x.rank() + 1), 1);
  return with_shape(x, shape);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  Shape sizes = shape;
  for (Size back = 1; back <= std::min(x.rank(), shape.size()); ++back) {
    if (sizes[-back] == -1) sizes[-back] = x.size(-back);
  }
  if (!detail::broadcasts_to(x.shape(), sizes))
    fail("broadcast_to: {} does not broadcast to {}", x.shape(), shape);
  return detail::broadcast(x, sizes);
}

Tensor permute(const Tensor& x, const Axes& order) {
  if (order.size() != x.rank())
    fail("permute: the order {} does not name every axis of {}", order, x.shape());
  detail::checked_axes("permute", order, x);
  const Axes inverse = detail::inverse_of(order);
  return record("permute", primitives::permuted(x, order),
                wrt(
                    x, [inverse](const Tensor& dy) { return permute(dy, inverse); },
                    [order](const Tensor& dx) { return permute(dx, order); }));
}

Tensor transpose(const Tensor& x, Size first, Size second) {
  first = checked_axis("transpose", first, x);
  second = checked_axis("transpose", second, x);
  if (first == second) return x;
  return record(
      "transpose", primitives::transposed(x, first, second),
      wrt(x, [=](const Tensor& dy) { return transpose(dy, first, second); }, detail::self_adjoint));
}

Tensor select(const Tensor& x, Size axis, Size index) {
  detail::require_rank("select", x, 1);
  axis = checked_axis("select", axis, x);
  const Size size = x.size(axis);
  if (index < -size || index >= size) {
    fail("select: the index {} is outside [{}, {}) on axis {} of {}", index, -size, size, axis,
         x.shape());
  }
  const detail::Range range{axis, index < 0 ? index + size : index, 1};
  detail::note_numbers(axis, range.start);
  return record("select", primitives::selected(x, axis, range.start),
                wrt(
                    x, [range](const Tensor& dy) { return detail::SliceGradient{dy, range}; },
                    [axis, index](const Tensor& dx) { return select(dx, axis, index); }));
}

Tensor Tensor::operator[](Size index) const { return select(*this, 0, index); }

Tensor slice(const Tensor& x, Size axis, std::optional<Size> start, std::optional<Size> stop,
             Size step) {
  detail::require_rank("slice", x, 1);
  if (step <= 0) fail("slice: the step is {}; it must be positive (flip reverses an axis)", step);
  axis = checked_axis("slice", axis, x);
  const Size size = x.size(axis);
  const auto clipped = [size](Size bound) {
    return std::clamp<Size>(bound < 0 ? bound + size : bound, 0, size);
  };
  const Size first = clipped(start.value_or(0)), last = clipped(stop.value_or(size));
  return detail::narrowed(x, {axis, first, last > first ? (last - first - 1) / step + 1 : 0, step});
}

Tensor detail::narrowed(const Tensor& x, const detail::Range& range) {
  if (range.count == x.size(range.axis)) return x;
  note_numbers(range.axis, range.start, range.step);
  return record("slice", primitives::sliced(x, range),
                wrt(
                    x, [range](const Tensor& dy) { return SliceGradient{dy, range}; },
                    [range](const Tensor& dx) { return narrowed(dx, range); }));
}

Tensor detail::record_parts(const OpName& op, Tensor whole, TensorList parts,
                            FunctionRef<Range(std::size_t)> range_of) {
  struct Backward {
    Range range;
    bool lacks_axis;

    Tensor operator()(const Tensor& dy) const {
      return lacks_axis ? select(dy, range.axis, range.start) : narrowed(dy, range);
    }
  };
  struct Forward {
    Range range;

    SliceGradient operator()(const Tensor& dx) const { return {dx, range}; }
  };
  Recording recording(op, whole, Inputs(pointers_to(parts)),
                      parts.size() * closure_bytes<Backward, Forward>, false);
  for (std::size_t k = 0; k < parts.size(); ++k) {
    const Range range = range_of(k);
    recording.add(parts[k], Backward{range, parts[k].rank() < whole.rank()}, Forward{range});
  }
  recording.finish(whole);
  return whole;
}

Tensor detail::spread_slices(TensorList parts, std::span<const detail::Range> ranges,
                             const Shape& shape) {
  Tensor result = DeviceOf(parts[0]).zeros(shape, parts[0].dtype());
  for (std::size_t k = 0; k < parts.size(); ++k)
    primitives::add_into_slice(result, ranges[k], parts[k]);
  return record_parts("spread_slices", std::move(result), parts,
                      [&](std::size_t k) { return ranges[k]; });
}

Tensor diagonal(const Tensor& x, Size offset, Size first, Size second) {
  detail::require_rank("diagonal", x, 2);
  first = checked_axis("diagonal", first, x);
  second = checked_axis("diagonal", second, x);
  if (first == second) fail("diagonal: both axes are {}", first);
  return record("diagonal", primitives::diagonal_of(x, offset, first, second),
                wrt(
                    x,
                    [=, shape = x.shape()](const Tensor& dy) {
                      return spread_diagonal(dy, shape, offset, first, second);
                    },
                    [=](const Tensor& dx) { return diagonal(dx, offset, first, second); }));
}

Tensor diag_embed(const Tensor& x, Size offset, Size first, Size second) {
  detail::require_rank("diag_embed", x, 1);
  first = checked_axis("diag_embed", first, x.shape(), x.rank() + 1);
  second = checked_axis("diag_embed", second, x.shape(), x.rank() + 1);
  if (first == second) fail("diag_embed: both axes are {}", first);
  Shape shape = x.shape();
  shape.erase(-1);
  for (const Size axis : {std::min(first, second), std::max(first, second)}) {
    shape.insert(axis, x.size(-1) + std::max(offset, -offset));
  }
  return spread_diagonal(x, shape, offset, first, second);
}

}  // namespace spool

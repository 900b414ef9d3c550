#include <algorithm>
#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/adjoints.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/detail/deferred_gradients.hpp>
#include <spool/tensor/create.hpp>

namespace spool {

using detail::at_least_vector;
using detail::check_elements;
using detail::checked_axis;
using detail::fail;
using detail::TakenGradient;

namespace {

/// Checks a vector of indices into an axis of `x`, and returns that axis.
Size check_slices(std::string_view op, const Tensor& x, Size axis, const Tensor& indices) {
  axis = checked_axis(op, axis, x);
  if (indices.rank() > 1 || (x.rank() == 0 && indices.numel() != 1)) {
    fail("{}: the indices are {}, not a vector that suits {}; x[indices] takes any rank", op,
         indices.shape(), x.shape());
  }
  primitives::check_indices(op, indices, x.rank() == 0 ? 1 : x.size(axis));
  return axis;
}

Tensor gathered(const Tensor& x, Size axis, const Tensor& indices);

/// The reverse of `gathered`.
Tensor spread_gathered(const Tensor& values, Size axis, const Tensor& indices, const Shape& shape) {
  Tensor result = detail::DeviceOf(values).zeros(shape, values.dtype());
  primitives::scatter_add_elements(result, axis, indices, values);
  const Tensor kept = detail::kept_selector(indices);
  return record("scatter_add", std::move(result),
                wrt(
                    values, [=](const Tensor& dy) { return gathered(dy, axis, kept); },
                    [=](const Tensor& dx) {
                      return spread_gathered(dx, axis, kept, detail::result_shape());
                    }));
}

Tensor gathered(const Tensor& x, Size axis, const Tensor& indices) {
  const Tensor kept = detail::kept_selector(indices);
  return record("gather", primitives::gather_elements(x, axis, kept),
                wrt(
                    x,
                    [=, shape = x.shape()](const Tensor& dy) {
                      return spread_gathered(dy, axis, kept, shape);
                    },
                    [=](const Tensor& dx) { return gathered(dx, axis, kept); }));
}

/// `[rows, columns]`: how far each element of a matrix of `x` is above the main diagonal.
Tensor heights(std::string_view op, const Tensor& x) {
  detail::require_rank(op, x, 2);
  const detail::DeviceOf same_device(x);
  return same_device.arange(x.size(-1)) - unsqueeze(same_device.arange(x.size(-2)), 1);
}

}  // namespace

Tensor detail::taken(const Tensor& x, Size axis, const Tensor& indices) {
  const Tensor kept = kept_selector(indices);
  return record("index_select", primitives::take(x, axis, kept),
                wrt(
                    x, [=](const Tensor& dy) { return TakenGradient{dy, axis, kept}; },
                    [=](const Tensor& dx) { return taken(dx, axis, kept); }));
}

Tensor detail::spread_taken(const Tensor& values, Size axis, const Tensor& indices,
                            const Shape& shape) {
  Tensor result = detail::DeviceOf(values).zeros(shape, values.dtype());
  primitives::add_at(result, axis, indices, values);
  const Tensor kept = kept_selector(indices);
  return record(
      "index_add", std::move(result),
      wrt(
          values, [=](const Tensor& dy) { return taken(dy, axis, kept); },
          [=](const Tensor& dx) { return spread_taken(dx, axis, kept, result_shape()); }));
}

Tensor index_select(const Tensor& x, Size axis, const Tensor& indices) {
  axis = check_slices("index_select", x, axis, indices);
  return x.rank() == 0 ? x : detail::taken(x, axis, at_least_vector(indices));
}

Tensor index_add(const Tensor& x, Size axis, const Tensor& indices, const Tensor& source,
                 double alpha) {
  axis = check_slices("index_add", x, axis, indices);
  const Shape shape = at_least_vector(x).shape();
  Shape wanted = shape;
  wanted[axis] = indices.numel();
  const Tensor slices = at_least_vector(detail::as_number(source));
  if (slices.shape() != wanted)
    fail("index_add: the source is {}, but {} indices into {} need {}", source.shape(),
         indices.numel(), x.shape(), wanted);
  const bool is_whole = alpha == std::round(alpha) && std::abs(alpha) < 0x1p63;
  const Tensor scaled = alpha == 1 ? slices
                        : is_whole ? static_cast<Size>(alpha) * slices
                                   : alpha * slices;
  return x +
         reshape(detail::spread_taken(scaled, axis, at_least_vector(indices), shape), x.shape());
}

Tensor gather(const Tensor& x, Size axis, const Tensor& indices) {
  const Tensor table = at_least_vector(x), positions = at_least_vector(indices);
  return reshape(gathered(table, check_elements("gather", table, axis, positions), positions),
                 indices.shape());
}

Tensor scatter_add(const Tensor& x, Size axis, const Tensor& indices, const Tensor& source) {
  const Tensor table = at_least_vector(x), positions = at_least_vector(indices);
  axis = check_elements("scatter_add", table, axis, positions);
  if (indices.numel() == 0) return detail::as_computed(x);
  Tensor values = at_least_vector(detail::as_number(source));
  if (!std::ranges::equal(positions.shape(), values.shape(), std::less_equal{})) {
    fail("scatter_add: the indices {} need the rank of the source {}, and no larger sizes",
         indices.shape(), source.shape());
  }
  for (Size each = 0; each < values.rank(); ++each)
    values = slice(values, each, 0, positions.size(each));
  return x + reshape(spread_gathered(values, axis, positions, table.shape()), x.shape());
}

Tensor embedding(const Tensor& ids, const Tensor& weight, const EmbeddingLookupOptions& options) {
  if (weight.rank() != 2)
    fail("embedding: the weight is {}, not [vocabulary, width]; the ids come first",
         weight.shape());
  const Size vocabulary = weight.size(0);
  primitives::check_indices("embedding", ids, vocabulary);
  Tensor is_padding;
  if (const auto row = options.padding_idx) {
    if (*row < -vocabulary || *row >= vocabulary)
      fail("embedding: padding_idx {} is outside [{}, {})", *row, -vocabulary, vocabulary);
    is_padding = unsqueeze(ids == (*row + vocabulary) % vocabulary, -1);
  }
  const Tensor kept = detail::kept_selector(ids);
  return record(
      "embedding",
      detail::converted(primitives::take(weight, 0, kept), detail::widened(weight.dtype())),
      wrt(
          weight,
          [kept, is_padding](const Tensor& dy) {
            return TakenGradient{is_padding.defined() ? where(is_padding, 0, dy) : dy, 0, kept};
          },
          [kept, is_padding](const Tensor& dx) {
            const Tensor rows = detail::taken(dx, 0, kept);
            return is_padding.defined() ? where(is_padding, 0, rows) : rows;
          }));
}

Tensor one_hot(const Tensor& labels, Size classes) {
  if (classes < 0) fail("one_hot: there cannot be {} classes", classes);
  primitives::check_indices("one_hot", labels, classes);
  const Tensor columns = unsqueeze(labels, -1);
  const detail::DeviceOf same_device(labels);
  Tensor result = same_device.zeros(detail::resized(columns.shape(), -1, classes), DType::i64);
  primitives::put_elements(result, labels.rank(), columns,
                           same_device.ones(columns.shape(), DType::i64));
  return record("one_hot", std::move(result));
}

Tensor repeat_interleave(const Tensor& x, Size repeats, std::optional<Size> axis) {
  if (repeats < 0) fail("repeat_interleave: the count is {}; it must not be negative", repeats);
  const Tensor table = axis ? at_least_vector(x) : flatten(x);
  const Size along = checked_axis("repeat_interleave", axis.value_or(0), table),
             size = table.size(along);
  return detail::taken(
      table, along,
      flatten(broadcast_to(unsqueeze(detail::DeviceOf(x).arange(size), 1), {size, repeats})));
}

Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, std::optional<Size> axis) {
  const Tensor table = axis ? at_least_vector(x) : flatten(x);
  const Size along = checked_axis("repeat_interleave", axis.value_or(0), table);
  const Shape counts{table.size(along)};
  if (repeats.dtype() != DType::i64 || !detail::broadcasts_to(repeats.shape(), counts)) {
    fail("repeat_interleave: the repeats are {}{}, but must be one i64 or {} of them",
         repeats.dtype(), repeats.shape(), counts[0]);
  }
  return detail::taken(table, along, primitives::repeated_positions(broadcast_to(repeats, counts)));
}

Tensor flip(const Tensor& x, const Axes& axes) {
  const detail::AxisSet chosen = detail::checked_axes("flip", axes, x);
  Tensor result = x;
  for (Size axis = 0; axis < x.rank() && !axes.empty(); ++axis) {
    if (!chosen[axis]) continue;
    detail::note_numbers(axis);
    result = record(
        "flip", primitives::reversed(result, axis),
        wrt(result, [axis](const Tensor& dy) { return flip(dy, axis); }, detail::self_adjoint));
  }
  return result;
}

Tensor tril(const Tensor& x, Size diagonal) {
  return where(heights("tril", x) <= diagonal, x, false);
}

Tensor triu(const Tensor& x, Size diagonal) {
  return where(heights("triu", x) >= diagonal, x, false);
}

}  // namespace spool

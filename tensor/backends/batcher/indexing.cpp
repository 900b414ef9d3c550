#include <spool/tensor/backends/batcher/examples.hpp>

namespace spool::detail::batcher {
namespace {

/// Indices of slices along an axis of `table`, as indices of each of their elements.
Tensor for_each_element(const Tensor& indices, const Shape& table, Size axis) {
  const Size count = indices.numel();
  return p::expanded(p::reshaped(indices, resized(std::vector<Size>(table.size(), 1), axis, count)),
                     resized(table, axis, count));
}

/// The order that brings one axis to the front.
Axes fronting(Size axis, Size rank) { return prefixed(axis, axes_but(rank, AxisSet().set(axis))); }

/// The examples' rows follow each other, in one table.
void write_rows(const auto& primitive, Tensor& target, const Tensor& indices,
                const Tensor& source) {
  const Examples examples(target, indices, source);
  const Size count = examples.level.size, rows = target.size(0);
  const Tensor starts = p::reshaped(p::counted(target.device(), count), {count, 1});
  const Tensor places =
      p::offset_by(p::reshaped(examples.of(indices), {count, indices.numel()}), starts, rows);
  const Tensor values =
      p::reshaped(examples.of(source), resized(target.shape(), 0, places.numel()));
  Tensor all = examples.merged(std::exchange(target, {}), 0);
  p::make_writable(all);
  primitive(all, p::reshaped(places, {places.numel()}), values);
  target = examples.wrap_merged(all, 0, rows);
}

}  // namespace

void Batcher::check_range(std::string_view op, std::string_view what, const Tensor& indices,
                          Size size) {
  p::check_range(op, what, all_examples(indices), size);
}

Tensor Batcher::take(const Tensor& x, Size axis, const Tensor& indices) {
  const Examples examples(x, indices);
  if (!examples.vary_in(indices))
    return examples.wrap(p::take(examples.of(x), shifted(axis), indices));
  if (!examples.vary_in(x)) {
    const Tensor taken = p::take(x, axis, examples.of(indices));
    return examples.wrap(p::permuted(taken, fronting(axis, taken.rank())));
  }
  return p::reshaped(p::gather_elements(x, axis, for_each_element(indices, x.shape(), axis)),
                     spliced(x.shape(), axis, indices.shape()));
}

void Batcher::add_at(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) {
  const Examples examples(target, indices, source);
  if (!examples.vary_in(indices))
    return examples.update(
        target, [&](Tensor& all) { p::add_at(all, shifted(axis), indices, examples.of(source)); });
  const Tensor places = for_each_element(indices, target.shape(), axis);
  scatter_add_elements(target, axis, places, p::reshaped(source, places.shape()));
}

void Batcher::put_rows(Tensor& target, const Tensor& indices, const Tensor& source) {
  write_rows(p::put_rows, target, indices, source);
}

void Batcher::raise_rows(Tensor& target, const Tensor& indices, const Tensor& source) {
  write_rows(p::raise_rows, target, indices, source);
}

Tensor Batcher::gather_elements(const Tensor& x, Size axis, const Tensor& indices) {
  return over_leading_axes(p::gather_elements, x, shifted(axis), indices);
}

void Batcher::scatter_add_elements(Tensor& target, Size axis, const Tensor& indices,
                                   const Tensor& source) {
  const Examples examples(target, indices, source);
  examples.update(target, [&](Tensor& all) {
    p::scatter_add_elements(all, shifted(axis), examples.of(indices), examples.of(source));
  });
}

void Batcher::put_elements(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) {
  const Examples examples(target, indices, source);
  examples.update(target, [&](Tensor& all) {
    p::put_elements(all, shifted(axis), examples.of(indices), examples.of(source));
  });
}

Tensor Batcher::reversed(const Tensor& x, Size axis) {
  return over_leading_axes(p::reversed, x, shifted(axis));
}

Tensor Batcher::repeated_positions(const Tensor& counts) {
  refuse_batched(counts.dtype() == DType::boolean ? "indexing by a mask, or masked_select"
                                                  : "repeat_interleave",
                 counts,
                 "the count of positions would differ between examples, so keep the shape with "
                 "where(), or wrap the "
                 "function in looped()");
  return {};
}

}  // namespace spool::detail::batcher

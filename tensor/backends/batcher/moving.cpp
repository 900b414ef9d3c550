// Pointwise formulas, views and joining.

#include <spool/tensor/backends/batcher/examples.hpp>

namespace spool::detail::batcher {

Level Batcher::next_level(Size size, bool shares_draws) {
  // Never destroyed, since tensors in static variables may outlive it.
  static auto* const batcher = new Batcher;
  constinit static std::atomic<std::uint64_t> made{0};
  return {made++, size, shares_draws, batcher};
}

std::vector<Tensor> Batcher::map(std::span<const Term> terms, TensorList inputs, DType dtype) {
  for (const Tensor& input : inputs) refuse_batched("a fused formula", input);
  return p::map_terms(terms, inputs, dtype);
}

Tensor Batcher::cast(const Tensor& x, DType dtype) { return over_leading_axes(p::cast, x, dtype); }

Tensor Batcher::reshaped(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return value_of(x);
  return over_leading_axes(p::reshaped, x, Examples(x).of(shape));
}

Tensor Batcher::expanded(const Tensor& x, const Shape& shape) {
  const Examples examples(x);
  return examples.wrap(p::expanded(examples.aligned(x, shape.size()), examples.of(shape)));
}

Tensor Batcher::permuted(const Tensor& x, const Axes& order) {
  Axes all{0};
  for (const Size axis : order) all.push_back(shifted(axis));
  return over_leading_axes(p::permuted, x, all);
}

Tensor Batcher::transposed(const Tensor& x, Size first, Size second) {
  return first == second ? value_of(x)
                         : over_leading_axes(p::transposed, x, shifted(first), shifted(second));
}

Tensor Batcher::sliced(const Tensor& x, const Range& range) {
  return over_leading_axes(p::sliced, x,
                           Range{shifted(range.axis), range.start, range.count, range.step});
}

Tensor Batcher::selected(const Tensor& x, Size axis, Size index) {
  return over_leading_axes(p::selected, x, shifted(axis), index);
}

Tensor Batcher::diagonal_of(const Tensor& x, Size offset, Size first, Size second) {
  return over_leading_axes(p::diagonal_of, x, offset, shifted(first), shifted(second));
}

Tensor Batcher::joined(std::span<const Tensor> parts, Size axis, const Shape& shape) {
  const Examples examples(parts);
  std::vector<Tensor> all;
  for (const Tensor& part : parts) all.push_back(examples.of(part));
  return examples.wrap(p::joined(all, shifted(axis), examples.of(shape)));
}

void Batcher::write_region(Tensor& target, const Region& region, const Tensor& source) {
  const Examples examples(target, source);
  const Region of_all{examples.of(region.shape), prefixed(target.numel(), region.strides),
                      region.start};
  examples.update(target, [&](Tensor& all) {
    p::write_region(all, of_all, examples.aligned(source, region.shape.size()));
  });
}

void Batcher::add_into_slice(Tensor& target, const Range& range, const Tensor& source) {
  const Examples examples(target, source);
  examples.update(target, [&](Tensor& all) {
    p::add_into_slice(all, {shifted(range.axis), range.start, range.count, range.step},
                      examples.of(source));
  });
}

}  // namespace spool::detail::batcher

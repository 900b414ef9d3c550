#include <cmath>

#include <fmt/format.h>

#include <spool/tensor/backends/gpu/listing.hpp>
#include <spool/tensor/layout/ownership.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::detail::gpu {
namespace {

/// The order of axes in which to store a result of `x`, or none for row-major. It is that of `x` if
/// that has no gaps, or if neighbouring threads would otherwise read far apart.
Axes order_for(const Tensor& x) {
  const Array& array = array_of(x);
  if (!array.base || x.rank() < 2 || (array.numel != array.base->numel && stride_of(x, -1) <= 1))
    return {};
  const Axes order = layout::memory_order(x);
  return std::ranges::is_sorted(order) ? Axes() : order;
}

}  // namespace

void Gpu::map_into(std::span<Tensor* const> targets, std::span<const Term> terms,
                   TensorList inputs) {
  Launch launch(*this, "map", targets[0]->shape());
  for (std::size_t k = 0; k < targets.size(); ++k) launch.write({"y", k}, *targets[k]);
  launch.depends_on(',');
  for (std::size_t k = 0; k < inputs.size(); ++k) launch.read({"x", k}, inputs[k]);
  launch.depends_on(',');
  Listing listing(launch, working_type(inputs, targets[0]->dtype()));
  pool::Vector<std::size_t> places;
  for (const Term& term : terms) places.push_back(listing.add(term));
  launch.pointwise([&] {
    std::string text =
        listing.statements(places, [](std::size_t k) { return fmt::format("x{}(0)", k); });
    for (std::size_t k = 0; k < places.size(); ++k)
      text += fmt::format("\n  set_y{}(0, {});", k, Listing::variable(places[k]));
    return text;
  });
}

std::vector<Tensor> Gpu::map(std::span<const Term> terms, TensorList inputs, DType dtype) {
  Shape shape = shape_of_all(inputs);
  const auto whole = std::ranges::find(inputs, shape, &Tensor::shape);
  const Axes order = whole == inputs.end() ? Axes() : order_for(*whole);
  for (Size axis = 0; axis < order.size(); ++axis) shape[axis] = whole->size(order[axis]);
  std::vector<Tensor> results(terms.size());
  pool::Vector<Tensor*> targets;
  for (Tensor& result : results) {
    result = order.empty() ? blank(shape, dtype) : permuted(blank(shape, dtype), inverse_of(order));
    targets.push_back(&result);
  }
  map_into(targets, terms, inputs);
  return results;
}

void Gpu::copy_into(Tensor target, const Tensor& source) {
  static const auto* const itself = new Term(Term::input(0));
  map_into(std::array{&target}, {itself, 1}, {source});
}

void Gpu::write_region(Tensor& target, const Region& region, const Tensor& source) {
  copy_into(layout::view(target, region.shape, region.strides, region.start), source);
}

Tensor Gpu::cast(const Tensor& x, DType dtype) {
  if (dtype == DType::i64 && is_floating(x.dtype())) {
    const double largest =
        x.dtype() == DType::f64 ? std::nextafter(0x1p63, 0) : std::nextafterf(0x1p63F, 0);
    faults_.check(x, {-0x1p63, largest}, "", " cannot be converted to i64");
  }
  Tensor result = blank(x.shape(), dtype);
  copy_into(result, x);
  return result;
}

void Gpu::make_writable(Tensor& x) {
  if (!layout::is_spare(x) && !layout::is_exclusive(x)) x = cast(x, x.dtype());
}

void Gpu::add_into_slice(Tensor& target, const Range& range, const Tensor& source) {
  make_writable(target);
  Tensor part = source.rank() < target.rank() ? selected(target, range.axis, range.start)
                                              : sliced(target, range);
  const Term sum = Term::input(0) + Term::input(1);
  map_into(std::array{&part}, {&sum, 1}, {part, source});
}

}  // namespace spool::detail::gpu

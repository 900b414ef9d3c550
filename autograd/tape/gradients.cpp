#include <algorithm>

#include <spool/autograd/gradients.hpp>
#include <spool/autograd/tape/entry.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool {

using detail::DeviceOf;
using detail::Entry;
using detail::entry_of;
using detail::fail;
using detail::Gradient;
using detail::GradientsAccess;
using detail::LeafGradient;

namespace {

std::uint64_t number_of(const LeafGradient& item) { return entry_of(item.leaf)->number; }

/// Where the gradient of `leaf` is, or belongs.
auto place_of(auto& items, const Entry& leaf) {
  const auto place = std::ranges::lower_bound(items, leaf.number, {}, number_of);
  return std::pair(place, place != items.end() && place->leaf.get() == &leaf);
}

Gradient added(const Gradient& a, const Gradient& b, const Shape& shape) {
  const bool is_stale = a.is_stale || b.is_stale;
  if (!a.rows.defined() || !b.rows.defined() || a.values.tracked() || b.values.tracked() ||
      a.rows.numel() + b.rows.numel() >= shape[0])
    return {detail::sum_of(a.dense(shape), b.dense(shape)), {}, is_stale};
  const auto joined = [](const Tensor& x, const Tensor& y) {
    return primitives::joined(std::array{x, y}, 0,
                              detail::resized(x.shape(), 0, x.size(0) + y.size(0)));
  };
  return Gradient{joined(a.values, b.values), joined(a.rows, b.rows), is_stale}.merged(shape[0]);
}

}  // namespace

Tensor Gradient::dense(const Shape& shape) const {
  return rows.defined() ? detail::in_rows(values, rows, shape) : values;
}

Gradient Gradient::merged(Size row_count) const {
  Tensor sums = DeviceOf(values).zeros(values.shape(), values.dtype());
  primitives::add_at(sums, 0, primitives::last_occurrences(rows, row_count), values);
  return {std::move(sums), rows, is_stale};
}

Gradients GradientsAccess::make(pool::Vector<LeafGradient> items) {
  Gradients gradients;
  gradients.items_ = std::move(items);
  std::ranges::sort(gradients.items_, {}, number_of);
  return gradients;
}

const Gradient* GradientsAccess::find(const Gradients& gradients, const Link* leaf) {
  if (leaf == nullptr) return nullptr;
  const auto [place, found] = place_of(gradients.items_, *static_cast<const Entry*>(leaf));
  return found ? &place->gradient : nullptr;
}

Tensor Gradients::operator[](const Tensor& x) const {
  const Entry* entry = entry_of(x);
  if (const Gradient* gradient = GradientsAccess::find(*this, entry))
    return gradient->dense(x.shape());
  if (entry == nullptr) {
    fail(
        "no gradient for this {} tensor: it is untracked or frozen; use track(x) before the "
        "forward pass",
        x.shape());
  }
  if (!entry->is_leaf()) {
    fail(
        "no gradient for the result of {}: only leaves keep theirs; use grad(loss, x) or hook, or "
        "after an update by hand make it a leaf again with track(x)",
        entry->op.text);
  }
  fail(
      "no gradient for this {} tensor: the loss does not depend on it; see contains and "
      "get_or_zeros",
      x.shape());
}

Tensor Gradients::get_or_zeros(const Tensor& x) const {
  if (contains(x)) return (*this)[x];
  return DeviceOf(x.tracked() ? entry_of(x)->device : x.device())
      .zeros(x.shape(), detail::widened(x.dtype()));
}

bool Gradients::contains(const Tensor& x) const {
  return GradientsAccess::find(*this, entry_of(x)) != nullptr;
}

void Gradients::set(const Tensor& x, const Tensor& gradient) {
  if (!x.tracked()) fail("Gradients::set: this {} tensor is untracked or frozen", x.shape());
  if (gradient.shape() != x.shape()) {
    fail("Gradients::set: the gradient is {} but the tensor is {}", gradient.shape(), x.shape());
  }
  LeafGradient item{
      detail::Shared<detail::Link>::join(entry_of(x)),
      {detail::on_device(detail::as_dtype(gradient, entry_of(x)->dtype), entry_of(x)->device)}};
  if (const auto [place, found] = place_of(items_, *entry_of(x)); found) {
    item.gradient.is_stale = place->gradient.is_stale;
    *place = std::move(item);
  } else {
    items_.insert(place, std::move(item));
  }
}

Gradients& Gradients::operator+=(const Gradients& other) {
  for (const LeafGradient& item : other.items_) {
    const Entry& leaf = *entry_of(item.leaf);
    if (const auto [place, found] = place_of(items_, leaf); found) {
      place->gradient = added(place->gradient, item.gradient, leaf.shape());
    } else {
      items_.insert(place, item);
    }
  }
  return *this;
}

Gradients& Gradients::operator*=(double factor) {
  for (LeafGradient& item : items_)
    item.gradient.values = detail::scaled(item.gradient.values, factor);
  return *this;
}

}  // namespace spool

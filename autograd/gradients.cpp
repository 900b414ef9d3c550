#include <algorithm>

#include <spool/autograd/detail/entry.hpp>
#include <spool/autograd/gradients.hpp>
#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/autograd/ops/joining.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/indexing.hpp>

namespace spool {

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
  if (!a.rows.defined() || !b.rows.defined())
    return {a.dense(shape) + b.dense(shape), {}, is_stale};
  auto [rows, values] = kernels::merged({cat({a.rows, b.rows}), cat({a.values, b.values})});
  return {std::move(values), std::move(rows), is_stale};
}

}  // namespace

Tensor Gradient::dense(const Shape& shape) const {
  if (!rows.defined()) return values;
  Tensor result = zeros(shape, values.dtype());
  kernels::put_rows(result, rows, values);
  return result;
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
  return contains(x) ? (*this)[x] : zeros(x.shape(), detail::widened(x.dtype()));
}

bool Gradients::contains(const Tensor& x) const {
  return GradientsAccess::find(*this, entry_of(x)) != nullptr;
}

void Gradients::set(const Tensor& x, const Tensor& gradient) {
  if (!x.tracked()) fail("Gradients::set: this {} tensor is untracked or frozen", x.shape());
  if (gradient.shape() != x.shape()) {
    fail("Gradients::set: the gradient is {} but the tensor is {}", gradient.shape(), x.shape());
  }
  LeafGradient item{detail::Shared<detail::Link>::join(entry_of(x)),
                    {to(gradient, entry_of(x)->dtype)}};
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
  for (LeafGradient& item : items_) item.gradient.values *= factor;
  return *this;
}

}  // namespace spool

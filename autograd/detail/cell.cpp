#include <algorithm>
#include <cmath>

#include <spool/autograd/detail/cell.hpp>
#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/copy.hpp>

namespace spool::detail {

constinit thread_local bool skips_initializers = false;

std::string Cell::lack() const {
  return awaits_load
             ? "has no value, since it was made under nn::SkipInitializers; load it, or "
               "draw one with nn::reset_parameters"
             : "is still " + describe_sizes(shape) + "; call nn::initialize(model, x) first";
}

Tensor Cell::value_in_forward() const {
  const Entry* outdated = nullptr;
  for (const Revisit* revisit = recorder.revisit; revisit != nullptr; revisit = revisit->outer) {
    const Entry& op = *revisit->op;
    if (op.number >= changed_at) continue;
    outdated = &op;
    if (!op.joint) continue;
    for (const Tensor& kept : op.joint->parameters) {
      if (entry_of(kept) == entry_of(leaf)) return kept;
    }
  }
  if (outdated == nullptr) return value;
  fail(
      "it reads the {} {}, which has changed since the forward pass; list nn::parameter_values of "
      "its module among the inputs of a joint record, which then keeps them",
      shape, to_string(entry_of(leaf)->op));
}

void Cell::start() {
  awaits_load = skips_initializers && leaf;
  if (!awaits_load) return store(draw(shape));
  entry_of(leaf)->set_sizes(shape);
}

const Cell* Cell::scale_source() const {
  const Cell* source = scaled_like.get();
  while (source != nullptr && source->successor) source = source->successor.get();
  return source;
}

Tensor Cell::draw(const Shape& sizes) const {
  const NoGrad no_grad;
  Tensor drawn = initializer(sizes, dtype);
  if (drawn.shape() != sizes)
    fail("an initializer was asked for the shape {} but gave {}", sizes, drawn.shape());
  if (const Cell* source = scale_source(); source != nullptr && !source->pending())
    drawn /= std::sqrt(std::max<Size>(fan_in(source->shape), 1));
  return adopt(std::move(drawn));
}

Tensor Cell::adopt(Tensor x) const {
  x = converted(x, dtype);
  return array_of(x).base ? kernels::copied(x) : x;
}

void Cell::store(Tensor x) {
  if (!value.defined() && leaf) entry_of(leaf)->set_sizes(x.shape());
  if (shape != x.shape()) shape = x.shape();
  array_of(x).held_by_parameter.store(true, std::memory_order_relaxed);
  if (value.defined() && &array_of(value) != &array_of(x)) changed_at = next_entry_number();
  if (leaf) entry_of(leaf)->present_value = &array_of(x);
  awaits_load = false;
  TensorAccess::set_link(x, frozen ? Shared<Link>() : leaf);
  value = std::move(x);
}

void Cell::renew_leaf() {
  if (leaf) leaf = Entry::make(Entry::Kind::parameter, entry_of(leaf)->op, shape, dtype);
}

bool Cell::accepts(const Shape& sizes) const {
  return std::ranges::equal(shape, sizes,
                            [](Size own, Size given) { return own == given || is_unknown(own); });
}

void refuse_pending(const Shape& shape) {
  fail(
      "a parameter of shape {} has a width that is still to be inferred; call "
      "nn::initialize(model, x) first",
      describe_sizes(shape));
}

std::string describe_sizes(const Shape& shape) {
  std::string text;
  for (const Size size : shape)
    text += (text.empty() ? "" : ", ") + (is_unknown(size) ? "?" : std::to_string(size));
  return '[' + text + ']';
}

Size fan_in(const Shape& shape) {
  return shape.size() < 2 ? shape.numel() : kernels::AroundAxes(shape, 0).inner;
}

Overlay::Overlay(std::span<const Reading> values, Filter filter)
    : filter_(filter), values_(values.begin(), values.end()) {}

Tensor Overlay::read(const std::shared_ptr<Cell>& cell) {
  const auto known = values_.find(cell);
  if (known != values_.end() && filter_ != nullptr) return known->second;
  if (cell->substituted) return outer_ != nullptr ? outer_->read(cell) : cell->value;
  Tensor value = outer_ != nullptr ? outer_->read(cell) : cell->seen();
  if (filter_ != nullptr) value = filter_(value);
  if (values_.emplace(cell, value).second) first_reads_.emplace_back(cell, value);
  return value;
}

void Overlay::write(const std::shared_ptr<Cell>& cell, Tensor value) {
  if (filter_ != nullptr) {
    // As in the cell itself, the new value has the old one's identity.
    const Tensor old = read(cell);
    value = converted(value, old.dtype());
    values_[cell] = old.tracked() ? linked(value, *entry_of(old)) : value;
  } else if (outer_ != nullptr) {
    outer_->write(cell, std::move(value));
  } else {
    cell->store(cell->adopt(std::move(value)));
  }
}

}  // namespace spool::detail

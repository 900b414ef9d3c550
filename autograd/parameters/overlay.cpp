#include <spool/autograd/parameters/overlay.hpp>

namespace spool::detail {

Overlay::Overlay(std::span<const Reading> values, Filter filter)
    : filter_(std::move(filter)), values_(values.begin(), values.end()) {}

Tensor Overlay::read(const std::shared_ptr<Cell>& cell) {
  const auto known = values_.find(cell);
  if (known != values_.end() && filter_ != nullptr) return known->second;
  if (cell->is_substitute()) return outer_ != nullptr ? outer_->read(cell) : cell->value();
  Tensor value = outer_ != nullptr ? outer_->read(cell) : cell->seen();
  if (filter_ != nullptr) value = filter_(value);
  if (values_.emplace(cell, value).second) first_reads_.emplace_back(cell, value);
  return value;
}

void Overlay::write(const std::shared_ptr<Cell>& cell, Tensor value) {
  if (filter_ != nullptr) {
    // As in the cell itself, the new value has the old one's identity.
    const Tensor old = read(cell);
    value = moved(converted(value, old.dtype()), old.device());
    values_[cell] = old.tracked() ? linked(value, *entry_of(old)) : value;
  } else if (outer_ != nullptr) {
    outer_->write(cell, std::move(value));
  } else {
    cell->store(cell->adopt(std::move(value)));
  }
}

}  // namespace spool::detail

#include <algorithm>
#include <ostream>

#include <fmt/ranges.h>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/shape.hpp>

namespace spool {

using detail::fail;

Size Shape::numel() const {
  // Empty axes count as 1 here, so that no stride of an empty tensor overflows either.
  constexpr Size limit = Size{1} << 59;
  Size product = 1;
  bool has_elements = true;
  for (const Size size : *this) {
    if (size < 0) fail("the shape {} has a negative size", *this);
    has_elements &= size > 0;
    if (__builtin_mul_overflow(product, std::max<Size>(size, 1), &product) || product > limit) {
      fail("the shape {} is too large: its number of elements overflows", *this);
    }
  }
  return has_elements ? product : 0;
}

void Shape::insert(Size axis, Size size) {
  if (rank_ == max_rank) cannot_grow();
  if (axis < 0 || axis > rank_) no_such_axis(axis);
  for (Size later = rank_++; later > axis; --later) sizes_[later] = sizes_[later - 1];
  sizes_[axis] = size;
}

void Shape::erase(Size axis) {
  for (auto later = static_cast<Size>(position(axis)) + 1; later < rank_; ++later) {
    sizes_[later - 1] = sizes_[later];
  }
  --rank_;
}

void Shape::no_such_axis(Size axis) const { fail("the shape {} has no axis {}", *this, axis); }

void Shape::cannot_grow() const {
  fail("a tensor has at most {} axes: {} cannot grow", max_rank, *this);
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape.begin(), shape.end(), ", "));
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}

}  // namespace spool

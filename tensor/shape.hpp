#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

/// Sizes, shapes and axes.
namespace spool {

/// The type of every size, index and axis.
using Size = std::int64_t;

/// The sizes of a tensor's axes, from integers of any type: `Shape{batch, words.size(), 3}`.
class Shape {
 public:
  /// The most axes that a tensor can have.
  static constexpr Size max_rank = 10;

  constexpr Shape() = default;

  template <std::integral... Sizes>
    requires(sizeof...(Sizes) > 0 && sizeof...(Sizes) <= max_rank)
  constexpr Shape(Sizes... sizes) : rank_(sizeof...(Sizes)), sizes_{static_cast<Size>(sizes)...} {}

  template <std::integral Integer>
  Shape(const std::vector<Integer>& sizes) {
    for (const Integer size : sizes) push_back(static_cast<Size>(size));
  }

  /// The number of axes.
  Size size() const { return rank_; }
  /// Whether it is a scalar's.
  bool empty() const { return rank_ == 0; }
  /// The product of the sizes. Throws if one is negative, or if the product overflows.
  Size numel() const;

  /// A negative axis counts from the end.
  Size operator[](Size axis) const { return sizes_[position(axis)]; }
  Size& operator[](Size axis) { return sizes_[position(axis)]; }

  /// The sizes, as a range.
  const Size* begin() const { return sizes_.data(); }
  /// Past the last size.
  const Size* end() const { return sizes_.data() + rank_; }

  /// Adds a last axis.
  void push_back(Size size) {
    if (rank_ == max_rank) cannot_grow();
    sizes_[static_cast<std::size_t>(rank_++)] = size;
  }
  /// Adds an axis, which then has this position.
  void insert(Size axis, Size size);
  /// Drops an axis.
  void erase(Size axis);

  /// Whether the ranks and all the sizes are equal.
  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.rank_ != b.rank_) return false;
    for (Size axis = 0; axis < a.rank_; ++axis) {
      if (a.begin()[axis] != b.begin()[axis]) return false;
    }
    return true;
  }

 private:
  std::size_t position(Size axis) const {
    if (axis < -rank_ || axis >= rank_) no_such_axis(axis);
    return static_cast<std::size_t>(axis < 0 ? axis + rank_ : axis);
  }
  [[noreturn]] void no_such_axis(Size axis) const;
  [[noreturn]] void cannot_grow() const;

  Size rank_ = 0;
  std::array<Size, max_rank> sizes_{};
};

/// One axis or several: `1`, `-1` or `{0, 2}`.
using Axes = Shape;

/// As `[2, 3]`.
std::string to_string(const Shape& shape);
/// Prints it likewise.
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

}  // namespace spool

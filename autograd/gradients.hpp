#pragma once

#include <spool/tensor/detail/pool.hpp>
#include <spool/tensor/tensor.hpp>

/// What `backward` returns.
namespace spool {
namespace detail {

struct GradientsAccess;

/// All of a gradient or, if `rows` is defined, those rows of a matrix that is otherwise zero.
/// If a row is listed more than once, all its values but the last are zeros. So their count follows
/// from shapes alone, and no device has to be waited for.
struct Gradient {
  Tensor values;
  Tensor rows = {};
  /// Some of it is from an op that was given a value which its Parameter no longer had.
  bool is_stale = false;

  Tensor dense(const Shape& shape) const;
  /// Puts it in that form, if the values of a repeated row are still to be added up.
  Gradient merged(Size row_count) const;
};

struct LeafGradient {
  Shared<Link> leaf;
  Gradient gradient;
};

}  // namespace detail

/// The result of `backward`: a gradient for each leaf or Parameter that the loss reached. It knows
/// them by identity, so it stays valid when a Parameter's value changes.
class Gradients {
 public:
  /// The gradient of a leaf or Parameter. Throws if it has none here.
  Tensor operator[](const Tensor& x) const;
  /// The same, but zeros if it has none.
  Tensor get_or_zeros(const Tensor& x) const;
  /// Whether `x` has a gradient here.
  bool contains(const Tensor& x) const;
  /// How many gradients it holds.
  Size size() const { return std::ssize(items_); }

  /// Gives the tracked `x` a gradient, of its own shape.
  void set(const Tensor& x, const Tensor& gradient);

  /// Adds another set, as when accumulating over small batches.
  Gradients& operator+=(const Gradients& other);
  /// Scales them all.
  Gradients& operator*=(double factor);

 private:
  friend struct detail::GradientsAccess;

  /// In the order in which the leaves were made.
  detail::pool::Vector<detail::LeafGradient> items_;
};

namespace detail {

struct GradientsAccess {
  static const auto& items(const Gradients& gradients) { return gradients.items_; }
  static auto& items(Gradients& gradients) { return gradients.items_; }
  static Gradients make(pool::Vector<LeafGradient> items);
  /// Null if there is none.
  static const Gradient* find(const Gradients& gradients, const Link* leaf);
};

}  // namespace detail
}  // namespace spool

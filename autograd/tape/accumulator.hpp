#pragma once

#include <optional>
#include <typeinfo>

#include <spool/autograd/gradients.hpp>
#include <spool/autograd/tape/entry.hpp>

namespace spool::detail {

/// Gradients of one kind that cost less to add together than one by one. The ops define the kinds.
class Deferred {
 public:
  virtual ~Deferred() = default;
  /// Adds all that it holds to `total`, and is then dropped.
  virtual void flush(Accumulator& total) = 0;
};

/// Sums the gradients that reach one entry: in place and lazily, or by ops under `create_graph`.
class Accumulator {
 public:
  /// A gradient is summed to the target's shape and levels of `vmap`. A tangent is broadcast to
  /// that shape, and keeps its own levels.
  enum class Of : std::uint8_t { gradients, tangents };

  explicit Accumulator(const Entry& target, Of terms = Of::gradients)
      : target_(target), terms_(terms) {}

  void add(Tensor&& gradient);
  void add(const Gradient& gradient);
  /// `values` at the `indices` of an axis, which stay sparse if they are few rows of a leaf. Not
  /// under `create_graph`.
  void add_at(Size axis, const Tensor& indices, const Tensor& values);
  void mark_stale() { extras().is_stale = true; }

  /// The sum so far; undefined if nothing was added.
  Tensor& total() {
    if (extras_) flush();
    return dense_;
  }
  /// The sum, as some rows if it is only those.
  Gradient finish();
  /// A joint op has no sum of its own, but one for each output that a gradient reached.
  pool::Vector<Tensor>& of_outputs() { return extras().outputs; }

  /// For an observer: as little of the sum as holds what was last added.
  Tensor latest();
  void note_latest(const Tensor& part) { extras().latest = part; }

  // For the kinds of deferred gradient.

  const Entry& target() const { return target_; }

  /// A level of `vmap` that `a` or `b` has, and over which a gradient must be summed on its way
  /// here.
  std::optional<Level> level_to_sum(const Tensor& a, const Tensor& b = {}) const;
  /// Summed over all such levels, and repeated over those of the target.
  Tensor at_own_levels(Tensor gradient) const;

  template <std::derived_from<Deferred> Kind>
  Kind& deferred() {
    auto& kinds = extras().kinds;
    for (const auto& kind : kinds) {
      if (const Deferred& held = *kind; typeid(held) == typeid(Kind))
        return static_cast<Kind&>(*kind);
    }
    return static_cast<Kind&>(
        *kinds.emplace_back(std::allocate_shared<Kind>(pool::Allocator<Kind>())));
  }

  /// The sum of all that is not deferred, to be added to; undefined if there is none yet.
  Tensor& writable_sum();
  /// The same, starting from zeros.
  Tensor& writable_sum_or_zeros();
  /// Follows each addition to those. One to a single of several `positions` counts for less.
  void count_addition(Size positions = 1);

 private:
  struct Extras {
    pool::Vector<std::shared_ptr<Deferred>> kinds;
    /// Some rows of a matrix that are yet to be added, and their count.
    pool::Vector<Tensor> row_indices, row_values;
    Size rows = 0;
    pool::Vector<Tensor> outputs;
    /// In f64, what a long sum in f32 had come to.
    Tensor carried;
    Tensor latest;
    bool is_stale = false;
  };

  void fit(Tensor& gradient) const;
  void add_fitted(Tensor& gradient);
  Extras& extras();
  void carry();
  void flush();
  Gradient take_rows();

  const Entry& target_;
  Tensor dense_;
  std::int32_t additions_ = 0;
  Of terms_;
  /// Most entries never need it.
  pool::Owner<Extras> extras_;
};

/// Broadcast, converted and moved to suit a result. Throws if it cannot be.
Tensor fitted_tangent(Tensor tangent, const Shape& shape, DType dtype, Device device);

/// Joins tensors along their first axis, which then has `rows`, and lets go of them.
Tensor take_joined(pool::Vector<Tensor>& parts, Size rows);

}  // namespace spool::detail

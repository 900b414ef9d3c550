#pragma once

#include <spool/autograd/detail/entry.hpp>
#include <spool/autograd/gradients.hpp>
#include <spool/tensor/kernels/indexing.hpp>
#include <spool/tensor/kernels/views.hpp>

namespace spool::detail {

// Besides a tensor, a built-in backward function may return one of these three.

/// `leftᵀ * right`, summed over the leading axes. Those of one weight are multiplied together.
struct ProductGradient {
  const Tensor& left;
  const Tensor& right;
};

/// Zero outside a range. `values` lacks the range's axis if that was dropped.
struct SliceGradient {
  const Tensor& values;
  const kernels::Range& range;
};

/// Zero outside some positions of an axis, in place of which `values` has the shape of `indices`.
struct TakenGradient {
  Tensor values;
  Size axis;
  Tensor indices;
};

/// Sums the gradients that reach one entry: in place and lazily, or by ops under `create_graph`.
class Accumulator {
 public:
  explicit Accumulator(const Entry& target) : target_(target) {}

  void add(Tensor&& gradient);
  void add(const ProductGradient& gradient);
  void add(const SliceGradient& gradient);
  void add(const TakenGradient& gradient);
  void add(const Gradient& gradient);
  void mark_stale() { deferred().is_stale = true; }

  /// For an observer: as little of the sum as holds what was last added.
  Tensor latest();

  /// The sum so far; undefined if nothing was added.
  Tensor& total() {
    if (deferred_) flush();
    return dense_;
  }
  /// The sum, as some rows if it is only those.
  Gradient finish();
  /// A joint op has no sum of its own, but one for each output that a gradient reached.
  pool::Vector<Tensor>& of_outputs() { return deferred().outputs; }

 private:
  /// Pairs of tensors that are yet to be added, and the rows that they hold together.
  struct Pending {
    pool::Vector<Tensor> first;
    pool::Vector<Tensor> second;
    Size rows = 0;
  };

  struct Deferred {
    Pending products;
    Pending rows;
    pool::Vector<Tensor> outputs;
    /// Under `create_graph`, each kind is spread out by one op at the end.
    pool::Vector<Tensor> slices;
    pool::Vector<kernels::Range> slice_ranges;
    pool::Vector<TakenGradient> taken;
    /// In f64, what a long sum in f32 had come to.
    Tensor carried;
    Tensor latest;
    bool is_stale = false;
  };

  void fit(Tensor& gradient) const;
  void add_fitted(Tensor& gradient);
  Deferred& deferred();
  void count_addition(Size positions = 1);
  void carry();
  void flush();
  void flush_recorded();
  const Tensor& writable_total();
  void multiply(const Tensor& left, const Tensor& right);
  void flush_products();
  kernels::Rows take_rows();

  const Entry& target_;
  Tensor dense_;
  Size additions_ = 0;
  /// Most entries never need it.
  pool::Owner<Deferred> deferred_;
};

inline void accumulate(Accumulator& total, const ProductGradient& gradient) { total.add(gradient); }
inline void accumulate(Accumulator& total, const SliceGradient& gradient) { total.add(gradient); }
inline void accumulate(Accumulator& total, const TakenGradient& gradient) { total.add(gradient); }

}  // namespace spool::detail

#pragma once

#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/logic.hpp>
#include <spool/autograd/ops/pointwise.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/primitives/map.hpp>

/// A pointwise op is two generic formulas, its value and its backward.
namespace spool::detail {

/// A backward formula: one fused pass over the elements or, under `create_graph`, recorded ops.
template <class Formula>
Tensor evaluate(const Formula& formula, const std::same_as<Tensor> auto&... inputs) {
  return creates_graph() ? Tensor(formula(inputs...)) : primitives::map(formula, inputs...);
}

/// The value of an op's input. Its link is left to the op's edge, which is cheaper to keep.
template <std::int32_t Position>
struct SavedInput {
  explicit SavedInput(const Tensor& input) : value(value_of(input)) {}

  /// For the op's backward function.
  Tensor linked() const { return InputOnTape(Position).holding(value); }

  Tensor value;
};

/// One pass, written over `dy` if nobody else needs that. The others broadcast to its shape.
template <class Formula>
[[gnu::always_inline]] inline Tensor fused(const Formula& formula, Upstream upstream,
                                           const std::same_as<Tensor> auto&... others) {
  Tensor& dy = upstream.dy;
  if (!upstream.is_spare || !layout::is_spare(dy)) return primitives::map(formula, dy, others...);
  primitives::map_over(formula, dy, others...);
  return std::move(dy);
}

template <class Formula>
Tensor evaluate(const Formula& formula, Upstream upstream, const Tensor& y) {
  return creates_graph() ? formula(upstream.dy, y) : fused(formula, upstream, y);
}

template <class Formula, std::int32_t Position>
Tensor evaluate(const Formula& formula, Upstream upstream, const SavedInput<Position>& input) {
  return creates_graph() ? formula(upstream.dy, input.linked())
                         : fused(formula, upstream, input.value);
}

/// `backward` takes `(dy, x)`.
template <class Value, class Backward>
Tensor op_of_input(const OpName& op, const Tensor& x, Value value, Backward backward) {
  if (!is_wide_float(x.dtype())) return op_of_input(op, as_floating(x), value, backward);
  return record_pointwise(
      op, primitives::map(value, x),
      wrt(x, [x = SavedInput<0>(x), backward](Upstream dy) { return evaluate(backward, dy, x); }));
}

/// `backward` takes `(dy, y)`, so the input need not be kept.
template <class Value, class Backward>
Tensor op_of_result(const OpName& op, const Tensor& x, Value value, Backward backward) {
  if (!is_wide_float(x.dtype())) return op_of_result(op, as_floating(x), value, backward);
  return record_pointwise(
      op, primitives::map(value, x),
      wrt(x, [backward](Upstream dy, const Tensor& y) { return evaluate(backward, dy, y); }));
}

}  // namespace spool::detail

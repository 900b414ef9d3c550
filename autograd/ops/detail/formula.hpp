#pragma once

#include <spool/autograd/detail/recorder.hpp>
#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/logic.hpp>
#include <spool/autograd/ops/pointwise.hpp>
#include <spool/tensor/kernels/map.hpp>

/// A pointwise op is two generic formulas, its value and its backward.
namespace spool::detail {

/// A backward formula: one fused pass over the elements or, under `create_graph`, recorded ops.
template <class Formula>
Tensor evaluate(const Formula& formula, const std::same_as<Tensor> auto&... inputs) {
  return recorder.paused ? kernels::map(formula, inputs...) : Tensor(formula(inputs...));
}

/// `backward` takes `(dy, x)`.
template <class Value, class Backward>
Tensor op_of_input(const OpName& op, const Tensor& x, Value value, Backward backward) {
  if (!is_floating(x.dtype())) return op_of_input(op, as_floating(x), value, backward);
  return record(op, kernels::map(value, x),
                wrt(x, [x = x, backward](const Tensor& dy) { return evaluate(backward, dy, x); }));
}

/// `backward` takes `(dy, y)`, so the input need not be kept.
template <class Value, class Backward>
Tensor op_of_result(const OpName& op, const Tensor& x, Value value, Backward backward) {
  if (!is_floating(x.dtype())) return op_of_result(op, as_floating(x), value, backward);
  return record(op, kernels::map(value, x), wrt(x, [backward](const Tensor& dy, const Tensor& y) {
                  return evaluate(backward, dy, y);
                }));
}

}  // namespace spool::detail

#pragma once

#include <spool/tensor/layout/shapes.hpp>
#include <spool/tensor/primitives/routing.hpp>

/// Shorthands for writing a fused kernel in a backend's core primitives.
namespace spool::detail::composing {

/// `formula` takes a Term for each input.
Tensor mapped_to(DType dtype, const auto& formula, const std::same_as<Tensor> auto&... inputs) {
  const std::array all{inputs...};
  return Backend::of(all[0].device())
      .map(std::array{primitives::on_terms<all.size()>(formula)}, all, dtype)[0];
}

/// In the dtype of the first input.
Tensor mapped(const auto& formula, const Tensor& first, const std::same_as<Tensor> auto&... rest) {
  return mapped_to(first.dtype(), formula, first, rest...);
}

/// Reduces one axis to a size of 1.
inline Tensor reduced(Reducer reducer, const Tensor& x, Size axis) {
  const AxisSet axes = x.rank() == 0 ? AxisSet() : AxisSet().set(axis < 0 ? axis + x.rank() : axis);
  return Backend::of(x.device()).reduce(reducer, x, axes, resized(x.shape(), axis, 1));
}

/// The positions along one axis of `x`, in a shape that broadcasts with it.
inline Tensor positions_along(const Tensor& x, Size axis) {
  const Size count = x.rank() == 0 ? 1 : x.size(axis);
  Backend& backend = Backend::of(x.device());
  return backend.reshaped(backend.counted(count),
                          resized(std::vector<Size>(x.rank(), 1), axis, count));
}

inline Tensor flattened(const Tensor& x) {
  return Backend::of(x.device()).reshaped(x, {x.numel()});
}

}  // namespace spool::detail::composing

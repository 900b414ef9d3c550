#pragma once

#include <spool/tensor/kernels/elements.hpp>

/// Products of floats along one axis, worked out in double.
namespace spool::kernels {

enum class Products : std::uint8_t {
  /// Of each line, which is then one element long.
  whole,
  /// Up to each element.
  running,
};

/// A product is NaN if it underflowed on the way, and later factors might have undone that.
Tensor products_along(const Tensor& x, Size axis, Products kind);
/// It never divides, so it is exact at zeros.
Tensor products_backward(const Tensor& dy, const Tensor& x, Size axis, Products kind);

}  // namespace spool::kernels

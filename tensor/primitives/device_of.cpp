#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {

Tensor DeviceOf::full(const Shape& shape, Scalar value, DType dtype) const {
  return primitives::filled(device_, shape, value, dtype);
}

Tensor DeviceOf::eye(Size size, DType dtype) const {
  Tensor result = zeros({size, size}, dtype);
  const auto diagonal = [](const Tensor& x) { return primitives::diagonal_of(x, 0, 0, 1); };
  primitives::write_through(result, diagonal, ones({}, dtype));
  return result;
}

Tensor DeviceOf::arange(Size count) const { return primitives::counted(device_, count); }

}  // namespace spool::detail

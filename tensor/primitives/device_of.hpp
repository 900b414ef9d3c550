#pragma once

#include <spool/tensor/detail/vocabulary.hpp>

namespace spool::detail {

/// Makes an op's constants on the device of its operand, whatever the default device is.
class DeviceOf {
 public:
  explicit DeviceOf(const Tensor& x) : device_(x.device()) {}
  explicit DeviceOf(Device device) : device_(device) {}

  Tensor full(const Shape& shape, Scalar value, DType dtype) const;
  Tensor zeros(const Shape& shape, DType dtype) const { return full(shape, 0.0, dtype); }
  Tensor ones(const Shape& shape, DType dtype) const { return full(shape, 1.0, dtype); }
  Tensor integer(Size value) const { return full({}, value, DType::i64); }
  Tensor eye(Size size, DType dtype) const;
  /// The integers from 0.
  Tensor arange(Size count) const;

 private:
  Device device_;
};

}  // namespace spool::detail

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/tensor.hpp>

namespace spool {

double Tensor::item() const {
  if (numel() != 1) detail::fail("item: needs one element, but the shape is {}", shape());
  return *detail::elements<double>(packed_as(DType::f64));
}

Tensor Tensor::packed_as(DType dtype) const {
  return detail::packed(detail::converted(*this, dtype));
}

void Tensor::undefined() {
  detail::fail("this Tensor is undefined: it was never given a value, or it was moved from");
}

}  // namespace spool

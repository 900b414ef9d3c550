#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/tensor.hpp>

namespace spool {

constinit thread_local bool detail::has_read_elements = false;

double Tensor::item() const {
  if (numel() != 1) detail::fail("item: needs one element, but the shape is {}", shape());
  detail::refuse_batched("item", *this);
  if (tracked()) detail::has_read_elements = true;
  return *detail::elements<double>(detail::converted(detail::packed(*this), DType::f64));
}

Tensor Tensor::packed_as(DType dtype) const {
  detail::refuse_batched("to_vector", *this);
  if (is_floating(this->dtype())) detail::has_read_elements = true;
  return detail::packed(detail::converted(detail::moved(*this, Device::cpu()), dtype));
}

void Tensor::undefined() {
  detail::fail("this Tensor is undefined: it was never given a value, or it was moved from");
}

}  // namespace spool

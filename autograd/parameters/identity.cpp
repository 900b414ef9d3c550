#include <spool/autograd/parameters/identity.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {

Identity::Identity(Location location, const Shape& shape, DType dtype, Device device)
    : leaf_(Entry::make(Entry::Kind::parameter, {"parameter", location}, shape, dtype, device)) {}

Identity Identity::renewed(const Shape& shape, DType dtype, Device device) const {
  Identity next = *this;
  if (leaf_) next.leaf_ = Identity(leaf()->op.location, shape, dtype, device).leaf_;
  return next;
}

void Identity::put_on(Tensor& value) const {
  if (leaf_) leaf()->present_value = &array_of(value);
  TensorAccess::set_link(value, frozen ? Shared<Link>() : leaf_);
}

Tensor Identity::as_seen(const Tensor& present) const {
  bool is_outdated = false;
  for (const NestedForward* nested_forward = recorder.nested_forward;
       leaf_ && nested_forward != nullptr; nested_forward = nested_forward->outer) {
    const Entry& op = *nested_forward->op;
    if (op.number >= changed_at_) continue;
    is_outdated = true;
    if (!op.joint) continue;
    for (const Tensor& kept : op.joint->parameters) {
      if (entry_of(kept) == leaf()) return kept;
    }
  }
  if (!is_outdated) return present;
  fail(
      "it reads the {} {}, which has changed since the forward pass; list nn::parameter_values of "
      "its module among the inputs of a joint record, which then keeps them",
      present.shape(), to_string(leaf()->op));
}

}  // namespace spool::detail

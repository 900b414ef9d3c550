#pragma once

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/tensor/create.hpp>

namespace spool::detail {

/// As floats of one dtype and shape.
inline std::pair<Tensor, Tensor> both_parameters(std::string_view name, const Operand& a,
                                                 const Operand& b) {
  const Promoted both(name, a, b, AtLeast::floating);
  const Shape shape = checked_broadcast(name, both.a().shape(), both.b().shape());
  // Two numbers have no device of their own.
  const bool are_plain = shape.empty() && !both.a().tracked() && !both.b().tracked() &&
                         both.a().device() == Device::cpu();
  const auto placed = [&](const Tensor& x) {
    return broadcast_to(are_plain ? to(x, default_device()) : x, shape);
  };
  return {placed(both.a()), placed(both.b())};
}

inline Tensor one_parameter(std::string_view name, const Operand& a) {
  return both_parameters(name, a, a).first;
}

/// For formulas whose terms cancel.
inline Tensor in_widest(const Tensor& x) { return to(x, widest_float(x.device())); }

/// In the dtype that an op on `a` and `b` gives.
inline Tensor as_result(const Tensor& result, const Tensor& a, const Tensor& b) {
  return to(result, widened(promoted(a.dtype(), b.dtype())));
}

/// Throws unless `holds` does everywhere. A GPU throws at its next wait.
inline void require_everywhere(const Tensor& holds, std::string_view name, std::string_view rule) {
  primitives::require_all(holds, fmt::format("{}: {}, but some is not", name, rule));
}

/// Throws unless the last axis of `x` has `size` elements, which broadcasting would let pass.
inline void require_last_size(std::string_view name, const Tensor& x, Size size) {
  if (x.rank() == 0 || x.size(-1) != size) fail("{}: {} is not [..., {}]", name, x.shape(), size);
}

/// A view with the shape of the samples, for `rand_like` and its kin.
inline Tensor for_each_sample(Shape shape, const Tensor& parameter) {
  for (const Size size : parameter.shape()) shape.push_back(size);
  return broadcast_to(parameter, shape);
}

}  // namespace spool::detail

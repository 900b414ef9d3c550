#include <spool/tensor/kernels/products/attention.hpp>
#include <spool/tensor/primitives/attention.hpp>

namespace spool::detail::primitives {
namespace {

bool is_on_cpu(const Attention& a) { return are_on_cpu(a.query, a.key, a.value, a.mask); }

/// Calls `kernel(attention, dy)` or `work(backend, attention, dy)`, with all of the operands there.
auto elsewhere(Attention a, Tensor dy, const auto& kernel, const auto& work) {
  const Operands operands(a.query, a.key, a.value, a.mask, dy);
  for (Tensor* operand : {&a.query, &a.key, &a.value, &a.mask, &dy}) operands.lifted(*operand);
  if (operands.are_for_cpu()) return kernel(a, dy);
  return launch(operands.backend(), [&] { return work(operands.backend(), a, dy); });
}

}  // namespace

Attended attend(const Attention& attention) {
  if (is_on_cpu(attention)) return kernels::attend(attention);
  return elsewhere(
      attention, {}, [](const Attention& a, const Tensor&) { return kernels::attend(a); },
      [](Backend& backend, const Attention& a, const Tensor&) { return backend.attend(a); });
}

AttentionGradients attend_backward(const Attention& attention, const Attended& attended,
                                   const Tensor& dy, bool wants_mask) {
  const auto kernel = [&](const Attention& a, const Tensor& own_dy) {
    return kernels::attend_backward(a, attended, own_dy, wants_mask);
  };
  if (is_on_cpu(attention) && are_on_cpu(dy)) return kernel(attention, dy);
  return elsewhere(attention, dy, kernel,
                   [&](Backend& backend, const Attention& a, const Tensor& own_dy) {
                     return backend.attend_backward(a, attended, own_dy, wants_mask);
                   });
}

}  // namespace spool::detail::primitives

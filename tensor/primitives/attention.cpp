#include <spool/tensor/kernels/products/attention.hpp>
#include <spool/tensor/primitives/attention.hpp>

namespace spool::detail::primitives {
namespace {

bool is_on_cpu(const Attention& a) { return are_on_cpu(a.query, a.key, a.value, a.mask); }

/// Calls `work(backend, attention)`, with all of the operands on that backend.
auto elsewhere(Attention a, const Tensor& dy, const auto& work) {
  const Operands operands(a.query, a.key, a.value, a.mask, dy);
  for (Tensor* operand : {&a.query, &a.key, &a.value, &a.mask}) operands.lifted(*operand);
  return launch(operands.backend(), [&] { return work(operands.backend(), a); });
}

}  // namespace

Attended attend(const Attention& attention) {
  if (is_on_cpu(attention)) return kernels::attend(attention);
  return elsewhere(attention, {},
                   [](Backend& backend, const Attention& a) { return backend.attend(a); });
}

AttentionGradients attend_backward(const Attention& attention, const Attended& attended,
                                   const Tensor& dy, bool wants_mask) {
  if (is_on_cpu(attention) && are_on_cpu(dy))
    return kernels::attend_backward(attention, attended, dy, wants_mask);
  return elsewhere(attention, dy, [&](Backend& backend, const Attention& a) {
    return backend.attend_backward(a, attended, dy, wants_mask);
  });
}

}  // namespace spool::detail::primitives

#pragma once

#include <spool/autograd/record.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/primitives/cpu_only.hpp>
#include <spool/tensor/primitives/derived.hpp>

/// An op that is defined as a composition, but whose value and first derivative the CPU has kernels
/// for. Other devices, `vmap`, the checks and higher derivatives all get the composition.
namespace spool::detail {

/// Whether those kernels may take `x`.
inline bool takes_shortcut(const Tensor& x) {
  return primitives::is_readable(x) && is_wide_float(x.dtype()) && x.numel() > 0 &&
         !recorder.is_followed;
}

/// For a backward function: the gradients of `inputs`, by a sweep of `composition(inputs)`.
Tensors gradients_through(FunctionRef<Tensor(const Tensors&)> composition, Tensors inputs,
                          const Tensor& dy);

/// Records `value`, which is what `composition(inputs)` would give. `backward(dy, inputs)`
/// may return no gradients, to leave them to the composition.
Tensor record_shortcut(const OpName& op, const Tensor& value, const Tensors& inputs,
                       const auto& composition, const auto& backward) {
  return record(op, value, inputs, [=](const Tensor& dy) {
    Tensors gradients =
        !creates_graph() && primitives::is_readable(dy) ? backward(dy, inputs) : Tensors();
    return gradients.empty() ? gradients_through(composition, inputs, dy) : gradients;
  });
}

}  // namespace spool::detail

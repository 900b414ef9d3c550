#include <spool/autograd/ops/detail/shortcut.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/tape/sweep.hpp>

namespace spool::detail {

Tensors gradients_through(FunctionRef<Tensor(const Tensors&)> composition, Tensors inputs,
                          const Tensor& dy) {
  const Tensor value = [&] {
    const Setting<bool> recording(recorder.paused, false), taping(recorder.tapes_tangents, true);
    for (Tensor& x : inputs) x = as_argument(x);
    return composition(inputs);
  }();
  const Gradients found = sweep(
      {value}, {dy},
      {.create_graph = creates_graph(), .targets = TensorList(inputs), .continues_outer = true});
  Tensors gradients;
  for (const Tensor& x : inputs)
    gradients.push_back(x.tracked() ? found.get_or_zeros(x) : Tensor());
  return gradients;
}

}  // namespace spool::detail

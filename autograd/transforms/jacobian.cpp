#include <spool/autograd/ops.hpp>
#include <spool/autograd/tape/forward/forward_sweep.hpp>
#include <spool/autograd/transforms/nesting.hpp>
#include <spool/autograd/transforms/units.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {
namespace {

/// These two give `[outputs, elements of the input]` for each input.
Tensors by_rows(const Linearized& f, Size chunk, bool create_graph) {
  return over_units(f.value, chunk, [&](const Tensor& dy) {
    Tensors rows = f.pull(dy, create_graph);
    for (Tensor& row : rows) row = reshape(row, {row.numel()});
    return rows;
  });
}

/// Nothing if it is not finite, since a zero that meets an infinity spoils other elements than in
/// rows.
std::optional<Tensors> by_columns(const Linearized& f, Size chunk, bool create_graph) {
  const ForwardSweep forward(f.inputs, *entry_of(f.value));
  Tensors jacobians;
  for (std::size_t k = 0; const Tensor& input : f.inputs) {
    const auto column = [&, own = k++](const Tensor& direction) {
      Tensors directions(f.inputs.size());
      directions[own] = direction;
      const Tensor tangent = forward.tangent(directions, create_graph);
      return Tensors{tangent.defined()
                         ? reshape(tangent, {f.value.numel()})
                         : DeviceOf(input).zeros({f.value.numel()}, widened(input.dtype()))};
    };
    if (input.numel() == 0) return {};
    const Tensor columns = over_units(input, chunk, column)[0];
    if (!primitives::is_finite(columns)) return {};
    jacobians.push_back(transpose(to(to(columns, widened(input.dtype())), input.device())));
  }
  return jacobians;
}

Tensors flat_jacobians(const Linearized& f, bool create_graph) {
  const Survey survey(f);
  const Size chunk = survey.sweeps_in_chunk;
  Size columns = 0;
  for (const Tensor& input : f.inputs) columns += input.numel();
  // Whatever fails in a batch, or in forward mode, the plain loop may yet do. If not, it
  // words the error.
  const auto attempt = [](const auto& method) -> std::optional<Tensors> {
    try {
      return method();
    } catch (const Error&) {
      return {};
    }
  };
  std::optional<Tensors> found;
  // A column costs about as much as a row.
  if (columns < f.value.numel() && f.value.tracked() && !survey.has_hook)
    found = attempt([&] { return by_columns(f, chunk, create_graph); });
  if (chunk > 1 && !found) found = attempt([&] { return by_rows(f, chunk, create_graph); });
  return found ? *found : by_rows(f, 1, create_graph);
}

}  // namespace

Tensors Linearized::jacobians(bool create_graph) const {
  double bytes = 0;
  for (const Tensor& input : inputs) {
    bytes += static_cast<double>(value.numel()) *
             static_cast<double>(input.numel() * item_size(widened(input.dtype())));
  }
  // Its rows are held once more while they are joined.
  pool::require_room(2 * bytes, " for a Jacobian; jvp, vjp and hvp give its products without it");
  const Tensors flat = value.numel() > 0 ? flat_jacobians(*this, create_graph) : Tensors();
  Tensors results;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    Shape shape = value.shape();
    for (const Size size : inputs[k].shape()) shape.push_back(size);
    results.push_back(flat.empty() ? DeviceOf(inputs[k]).zeros(shape, inputs[k].dtype())
                                   : reshape(flat[k], shape));
  }
  return results;
}

std::pair<Tensor, Tensors> Traced::jacobians(const DerivativeOptions& options) const {
  const Nesting nesting(interior, {}, options);
  return {nesting.value(linear.value),
          nesting.run("jacobian", std::bind_front(&Linearized::jacobians, linear))};
}

}  // namespace spool::detail

namespace spool {

Tensor jacobian(const TensorFunction& f, const Tensor& x, const DerivativeOptions& options) {
  return detail::traced("jacobian", f, x).jacobians(options).second[0];
}

Tensor hessian(const TensorFunction& f, const Tensor& x, const DerivativeOptions& options) {
  const detail::Traced function = detail::traced("hessian", f, x);
  detail::Linearized gradient{function.linear.inputs, function.linear.gradients("hessian")[0]};
  return detail::Nesting(function.interior, {}, options)
      .run("hessian", std::bind_front(&detail::Linearized::jacobians, std::move(gradient)))[0];
}

}  // namespace spool

// If r(z, θ) = 0, the gradient of θ is -(∂r/∂θ)ᵀ u, where (∂r/∂z)ᵀ u = dz. That u is itself the
// root of a residual, so one construction gives every order.

#include <spool/autograd/tape/sweep.hpp>
#include <spool/solvers/detail/implicit.hpp>

namespace spool::detail::solving {
namespace {

Tensors joined_lists(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// A graph that was recorded on stand-ins, as a function of the tensors that they stand for. The
/// solution cannot be in its residual's own graph, since its entry keeps that graph alive.
struct Substitution {
  /// The gradient of each input. Under `create_graph`, they are recorded in terms of `actual`.
  Tensors pull(const Tensors& dys) const {
    if (!is_recording()) return swept(dys, false);
    Tensors seeds;
    for (const Tensor& dy : dys) {
      seeds.push_back(value_of(dy));
      Entry::attach(seeds.back(), Entry::Kind::leaf, op);
    }
    return Substitution{op, swept(seeds, true), joined_lists(stand_ins, seeds),
                        joined_lists(actual, dys)}
        .as_one_op();
  }

  OpName op;
  Tensors outputs, stand_ins, actual;

 private:
  Tensors swept(const Tensors& seeds, bool create_graph) const {
    const HiddenTangents hidden;
    const Setting<bool> taping(recorder.tapes_tangents, true);
    const Gradients found = sweep(outputs, seeds,
                                  {.retain = true,
                                   .create_graph = create_graph,
                                   .targets = TensorList(stand_ins),
                                   .stop_at_targets = true,
                                   .continues_outer = true});
    Tensors gradients;
    for (const Tensor& input : stand_ins) gradients.push_back(found.get_or_zeros(input));
    return gradients;
  }

  Tensors as_one_op() const {
    // Not by `record`, which under `vmap` would repeat a shared input's gradient for each example.
    const auto backward = [*this](const Tensors& dys, const Tensors&, const Needs&) {
      return pull(dys);
    };
    return record_joint(op, outputs, actual, {.backward = backward});
  }
};

}  // namespace

Tensor implicit_solution(const OpName& op, const Tensor& root, LinearMap residual,
                         const AdjointSolver& solve_adjoint) {
  if (!is_recording() || root.numel() == 0) return root;
  const Linearization call(op.text, residual, root);
  const Interior interior = call.interior();
  const auto backward = [=, sources = interior.sources()](const Tensor& dz, const Tensor& z) {
    const Substitution at_root{
        op, {call.result()}, joined_lists({call.argument()}, sources), joined_lists({z}, sources)};
    const Tensor adjoint = [&] {
      const Searching searching;
      return solve_adjoint(call, value_of(dz));
    }();
    const Tensor u = implicit_solution(
        op, adjoint, [&](const Tensor& trial) { return at_root.pull({trial})[0] - dz; },
        solve_adjoint);
    const Tensors gradients = at_root.pull({-u});
    return Tensors(gradients.begin() + 1, gradients.end());
  };
  Tensor solution = record(op, value_of(call.argument()), interior.sources(), backward);
  mark_stale_sources(solution, interior.sources().size(), interior.stale());
  return solution;
}

}  // namespace spool::detail::solving

#include <algorithm>

#include <spool/autograd/tape/sweep.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/autograd/transforms/nesting.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {
namespace {

/// A derivative whose sweeps were not recorded. It holds its function's graph.
struct DeferredDerivative final : Subgraph {
  DeferredDerivative(std::function<Tensors()> sweeps, ThreadState then)
      : recorded(std::move(sweeps)), thread_state(std::move(then)) {}

  Gradients to_inputs(std::span<const Tensor> dys, bool create_graph) const override {
    const Tensors results = [&] {
      const NestedForward out_of_the_sweep;
      const Rerun again(thread_state);
      return recorded();
    }();
    // The function's value, or a Pullback, may still need the graph.
    return sweep_reached(results, dys,
                         {.retain = true,
                          .create_graph = create_graph,
                          .targets = TensorList(inputs),
                          .stop_at_targets = true,
                          .continues_outer = true});
  }

  Tensors to_outputs(std::span<const Tensor> dys, bool /*create_graph*/) const override {
    return {dys.begin(), dys.end()};
  }

  std::function<Tensors()> recorded;
  ThreadState thread_state;
};

}  // namespace

Nesting::Nesting(const Interior& function, TensorList directions, const DerivativeOptions& options)
    : function_(function), directions_(directions) {
  if (options.create_graph.is_given) {
    creates_graph_ = tracks_value_ = options.create_graph;
    return;
  }
  if (recorder.paused) return;
  tracks_value_ = !function.sources().empty();
  if (!tracks_value_ && std::ranges::none_of(directions, &Tensor::tracked)) return;
  creates_graph_ = recorder.expects_gradients || recorder.creates_graph || recorder.is_followed;
  if (!creates_graph_) thread_state_.emplace();
}

Tensor Nesting::value(const Tensor& tracked) const {
  return tracks_value_ ? tracked : detach(tracked);
}

Tensors Nesting::deferred(const OpName& op, Tensors results,
                          std::function<Tensors()> recorded) const {
  return function_.record(
      op, std::move(results), directions_,
      std::make_shared<DeferredDerivative>(std::move(recorded), thread_state_.value()));
}

}  // namespace spool::detail

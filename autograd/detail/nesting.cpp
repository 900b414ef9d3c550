#include <algorithm>

#include <spool/autograd/detail/nesting.hpp>
#include <spool/autograd/detail/sweep.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {
namespace {

/// A derivative whose sweeps were not recorded. It holds its function's graph.
struct DeferredDerivative final : Subgraph {
  DeferredDerivative(std::function<Tensors()> sweeps, Circumstances then)
      : recorded(std::move(sweeps)), circumstances(std::move(then)) {}

  Gradients to_inputs(std::span<const Tensor> dys, bool create_graph) const override {
    const Tensors results = [&] {
      const Revisit out_of_the_sweep;
      const Rerun again(circumstances);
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
  Circumstances circumstances;
};

}  // namespace

void Differentiating::refuse_plain_sweep(std::string_view op, TensorList outputs,
                                         std::string_view remedy) {
  // A backward function's sweeps are for `RecordedBackward` to watch.
  if (recorder.paused || recorder.sweeping != nullptr) return;
  for (const Differentiating* open = recorder.differentiating;
       open != nullptr && open->revisit_ == recorder.revisit; open = open->outer_) {
    if (!open->is_behind(outputs)) continue;
    fail(
        "{0}: this gradient depends on the argument of {1}, which would take it for a constant; "
        "{2}",
        op, open->transform_, remedy);
  }
}

bool Differentiating::is_behind(TensorList outputs) const {
  std::uint64_t oldest = next_entry_number();
  for (const Tensor& x : arguments_) {
    if (x.tracked()) oldest = std::min(oldest, entry_of(x)->number);
  }
  const std::vector<Entry*> behind = entries_behind(outputs, oldest);
  return std::ranges::any_of(arguments_, [&](const Tensor& x) {
    return x.tracked() &&
           std::ranges::binary_search(behind, entry_of(x)->number, {}, &Entry::number);
  });
}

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
  if (!creates_graph_) circumstances_.emplace();
}

Tensor Nesting::value(const Tensor& tracked) const {
  return tracks_value_ ? tracked : detach(tracked);
}

Tensors Nesting::deferred(const OpName& op, Tensors results,
                          std::function<Tensors()> recorded) const {
  return function_.record(
      op, std::move(results), directions_,
      std::make_shared<DeferredDerivative>(std::move(recorded), circumstances_.value()));
}

}  // namespace spool::detail

#include <algorithm>
#include <unordered_set>

#include <spool/autograd/checkpoint.hpp>
#include <spool/autograd/detail/rerun.hpp>
#include <spool/autograd/detail/subgraph.hpp>
#include <spool/autograd/detail/sweep.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/threads.hpp>

namespace spool::detail {
namespace {

/// The entries at which the ops numbered from `first` take their inputs, as tensors with no value.
Tensors sources_of(TensorList results, std::uint64_t first) {
  Tensors sources;
  for (Entry* entry : entries_behind(results, first)) {
    if (entry->number >= first && entry->kind != Entry::Kind::parameter) continue;
    sources.push_back(stand_in_for(*entry));
  }
  return sources;
}

/// Equal but for rounding, which may be of terms that are larger than their sum. Far larger
/// elements, such as those of a mask, excuse nothing.
bool repeats(const Tensor& again, const Tensor& first, bool has_same_threads) {
  const NoGrad no_grad;
  if (again.shape() != first.shape() || levels_of(again) != levels_of(first)) return false;
  if (batch_in(first) != nullptr)
    return repeats(all_examples(again), all_examples(first), has_same_threads);
  const Tensor differs = (again != first) & !(isnan(again) & isnan(first));
  if (any(differs).item() == 0) return true;
  const double tolerance =
      (first.dtype() == DType::f64 ? 1e-12 : 1e-5) * (has_same_threads ? 1 : 10);
  const Tensor errors = abs(again[differs] - first[differs]), sizes = abs(first[differs]);
  if (all(isfinite(errors)).item() == 0) return false;
  const Tensor is_far = errors > tolerance * sizes;
  const Tensor nearby = sizes <= 1e5 * amax(where(is_far, sizes + errors, 0));
  return (amax(where(is_far, errors, 0)) <= tolerance * amax(where(nearby, sizes, 0))).item() != 0;
}

/// All that a checkpointed function needs to run again as it first did.
struct Segment final : Subgraph {
  std::function<Tensors()> rerun;
  Circumstances circumstances;
  int threads = num_threads();
  std::vector<Overlay::Reading> readings;
  /// Which of the function's results came from its own ops, and their values.
  std::vector<std::size_t> outputs;
  Tensors values;
  /// The older entries that they depend on: arguments, parameters and captured tensors alike.
  Tensors inputs;

  Gradients to_inputs(std::span<const Tensor> dys, bool create_graph) const override {
    Overlay same_cells = first_cells();
    return sweep_from(replay(), dys,
                      {.create_graph = create_graph,
                       .targets = TensorList(inputs),
                       .stop_at_targets = true,
                       .continues_outer = true});
  }

  Tensors to_outputs(std::span<const Tensor> dys, bool create_graph) const override {
    Overlay same_cells = first_cells();
    Tensors results = replay();
    const Gradients found =
        sweep_from(results, dys, {.create_graph = create_graph, .targets = TensorList(results)});
    for (Tensor& result : results) result = found.contains(result) ? found[result] : Tensor();
    return results;
  }

 private:
  Overlay first_cells() const { return {readings, std::identity{}}; }

  Tensors replay() const {
    const Revisit if_in_a_sweep;
    const Rerun again(circumstances);
    const std::uint64_t first = next_entry_number();
    const Tensors results = rerun();
    Tensors chosen;
    for (const std::size_t output : outputs) chosen.push_back(results.at(output));
    const auto identity = [](const Tensor& x) { return entry_of(x); };
    const auto is_repeat = [this](const Tensor& now, const Tensor& before) {
      return repeats(now, before, num_threads() == threads);
    };
    if (!std::ranges::equal(sources_of(chosen, first), inputs, {}, identity, identity) ||
        !std::ranges::equal(chosen, values, is_repeat)) {
      fail(
          "the function gave another result when it ran again; it must draw only from the "
          "default generator, and what it refers to must not change");
    }
    return chosen;
  }

  static Gradients sweep_from(const Tensors& results, std::span<const Tensor> dys,
                              const SweepOptions& options) {
    Tensors reached, seeds;
    for (std::size_t k = 0; k < dys.size(); ++k) {
      if (!dys[k].defined()) continue;
      reached.push_back(results[k]);
      seeds.push_back(dys[k]);
    }
    return sweep(reached, seeds, options);
  }
};

/// What the joint op must know of the ops that it replaces.
struct Interior {
  Interior(TensorList results, std::uint64_t first) {
    std::unordered_set<const Entry*> ends;
    for (const Tensor& result : results)
      outputs_feed_each_other |= !ends.insert(entry_of(result)).second;
    for (Entry* entry : entries_behind(results, first)) {
      if (entry->number < first) continue;
      for (const Edge& edge : entry->edges()) {
        outputs_feed_each_other |= ends.contains(edge.target);
        if (edge.is_stale) stale_parameters.insert(edge.target);
      }
    }
  }

  bool outputs_feed_each_other = false;
  std::unordered_set<const Entry*> stale_parameters;
};

}  // namespace

void run_checkpointed(FunctionRef<std::vector<Tensor*>()> run, std::function<Tensors()> rerun) {
  if (recorder.paused || recorder.is_followed) {
    run();
    return;
  }
  const auto segment = std::make_shared<Segment>();
  segment->rerun = std::move(rerun);
  const std::uint64_t first = next_entry_number();
  Overlay watcher;
  const std::vector<Tensor*> results = run();
  segment->readings = watcher.first_reads();

  Tensors values;
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (!results[k]->tracked() || entry_of(*results[k])->number < first) continue;
    segment->outputs.push_back(k);
    segment->values.push_back(value_of(values.emplace_back(*results[k])));
  }
  segment->inputs = sources_of(values, first);
  const Interior interior(values, first);
  segment->outputs_feed_each_other = interior.outputs_feed_each_other;
  values = record_joint("checkpoint", std::move(values), segment->inputs, {.subgraph = segment});
  for (std::size_t k = 0; k < values.size(); ++k) *results[segment->outputs[k]] = values[k];
  if (segment->inputs.empty()) return;
  Entry& op = entry_of(values[0])->edges()[0].input();
  for (Edge& edge : op.edges()) edge.is_stale = interior.stale_parameters.contains(edge.target);
}

}  // namespace spool::detail

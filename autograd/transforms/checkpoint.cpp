#include <algorithm>
#include <unordered_set>

#include <spool/autograd/checkpoint.hpp>
#include <spool/autograd/parameters/rerun.hpp>
#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/autograd/tape/subgraph.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/autograd/transforms/repetition.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/threads.hpp>

namespace spool::detail {
namespace {

/// Lives while the function runs, the first time or again. Both runs must record the same ops.
struct Watch {
  Constants::Collector collector;
  Setting<bool> expecting{recorder.expects_gradients, true};
};

/// All that a checkpointed function needs to run again as it first did.
struct Segment final : Subgraph {
  std::function<Tensors()> rerun;
  ThreadState thread_state;
  int threads = num_threads();
  std::vector<Overlay::Reading> readings;
  /// Which of the function's results came from its own ops, and their values.
  std::vector<std::size_t> outputs;
  Tensors values;
  Constants constants;

  Gradients to_inputs(std::span<const Tensor> dys, bool create_graph) const override {
    Overlay same_cells = first_cells();
    return sweep_reached(replay(), dys,
                         {.create_graph = create_graph,
                          .targets = TensorList(inputs),
                          .stop_at_targets = true,
                          .continues_outer = true});
  }

  Tensors to_outputs(std::span<const Tensor> dys, bool create_graph) const override {
    Overlay same_cells = first_cells();
    Tensors results = replay();
    const Gradients found =
        sweep_reached(results, dys, {.create_graph = create_graph, .targets = TensorList(results)});
    for (Tensor& result : results) result = found.contains(result) ? found[result] : Tensor();
    return results;
  }

 private:
  Overlay first_cells() const { return {readings, std::identity{}}; }

  Tensors replay() const {
    const NestedForward if_in_a_sweep;
    const Rerun again(thread_state);
    const std::uint64_t first = next_entry_number();
    Constants new_constants;
    const Tensors results = [&] {
      const Watch watch{Constants::Collector(new_constants)};
      return rerun();
    }();
    Tensors chosen;
    for (const std::size_t output : outputs) chosen.push_back(results.at(output));
    const auto identity = [](const Tensor& x) { return entry_of(x); };
    const double tolerance = num_threads() == threads ? 1 : 10;
    const Interior interior(chosen, first);
    new_constants.keep_those_in(interior);
    require_repeat(std::ranges::equal(interior.sources(), inputs, {}, identity, identity));
    for (std::size_t k = 0; k < chosen.size(); ++k)
      require_repeat(repeats(chosen[k], values[k], tolerance));
    constants.require_repeat_in(new_constants, tolerance);
    return chosen;
  }
};

bool feed_each_other(TensorList results, std::uint64_t first) {
  std::unordered_set<const Entry*> ends;
  for (const Tensor& result : results) {
    if (!ends.insert(entry_of(result)).second) return true;
  }
  if (results.size() < 2) return false;
  const auto leads_to_end = [&](const Edge& edge) { return ends.contains(edge.target); };
  return std::ranges::any_of(entries_behind(results, first), [&](Entry* entry) {
    return entry->number >= first && std::ranges::any_of(entry->edges(), leads_to_end);
  });
}

}  // namespace

void run_checkpointed(FunctionRef<std::vector<Tensor*>()> run, std::function<Tensors()> rerun) {
  // Tangents are computed at once, and their own graph would keep all that this drops.
  const bool has_tangents = TangentLevel::is_any_open() && !recorder.tapes_tangents;
  if (recorder.paused || recorder.is_followed || has_tangents) {
    run();
    return;
  }
  const auto segment = std::make_shared<Segment>();
  segment->rerun = std::move(rerun);
  const std::uint64_t first = next_entry_number();
  Overlay watcher;
  const std::vector<Tensor*> results = [&] {
    const Watch watch{Constants::Collector(segment->constants)};
    return run();
  }();
  // A pending result would keep the values inside the function alive.
  fusion::compute(results);
  segment->readings = watcher.first_reads();

  Tensors values;
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (!results[k]->tracked() || entry_of(*results[k])->number < first) continue;
    segment->outputs.push_back(k);
    segment->values.push_back(value_of(values.emplace_back(*results[k])));
  }
  segment->outputs_feed_each_other = feed_each_other(values, first);
  const Interior interior(values, first);
  segment->constants.keep_those_in(interior);
  values = interior.record("checkpoint", std::move(values), {}, segment);
  for (std::size_t k = 0; k < values.size(); ++k) *results[segment->outputs[k]] = values[k];
  // Only now has the function's own graph let go of them.
  segment->constants.thin_out();
}

}  // namespace spool::detail

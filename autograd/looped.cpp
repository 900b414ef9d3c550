// A function that runs once for each example is one joint op, whose backward is such a loop too.

#include <unordered_set>

#include <spool/autograd/detail/batching.hpp>
#include <spool/autograd/detail/recorder.hpp>
#include <spool/autograd/detail/sweep.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/record.hpp>
#include <spool/autograd/vmap.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {
namespace {

std::optional<Level> latest_level(TensorList tensors) {
  std::optional<Level> latest;
  for (const Tensor& x : tensors) {
    const Batch* batch = batch_in(x);
    if (batch != nullptr && (!latest || batch->level.number > latest->number))
      latest = batch->level;
  }
  return latest;
}

/// From `[example][k]`, the batched tensor `k`.
Tensors batched_from(const std::vector<Tensors>& of_each, const Level& level) {
  Tensors results;
  for (std::size_t k = 0; k < of_each[0].size(); ++k) {
    Tensors parts;
    for (const Tensors& own : of_each) {
      if (own.size() != of_each[0].size() || own[k].shape() != of_each[0][k].shape())
        fail(
            "looped: the examples' results differ in their shapes, so they cannot be stacked; pad "
            "them to one");
      if (has_level(own[k], level))
        fail(
            "looped: the function has captured a tensor that differs between examples; pass it as "
            "an argument");
      parts.push_back(own[k]);
    }
    results.push_back(enter(stack(parts), level));
  }
  return results;
}

/// What the function did for each example.
struct Runs {
  Level level;
  std::vector<Tensors> inputs = {}, outputs = {};
  /// The tracked inputs that differ between examples, by their positions, and all else that is
  /// older than the runs and that they depend on.
  std::vector<std::size_t> varying = {};
  Tensors shared = {};

  void find_shared(std::uint64_t first) {
    Tensors all;
    std::unordered_set<const Entry*> own;
    for (std::size_t example = 0; example < outputs.size(); ++example) {
      all.insert(all.end(), outputs[example].begin(), outputs[example].end());
      for (const std::size_t k : varying) own.insert(entry_of(inputs[example][k]));
    }
    for (Tensor& source : sources_of(all, first)) {
      if (!own.contains(entry_of(source))) shared.push_back(std::move(source));
    }
  }

  Tensors operator()(const Tensors& dys) const {
    const OpenLevels outside = OpenLevels::without(level);
    std::vector<Tensors> gradients;
    for (Size example = 0; example < level.size; ++example) {
      Tensors targets;
      for (const std::size_t k : varying) targets.push_back(inputs[example][k]);
      targets.insert(targets.end(), shared.begin(), shared.end());
      const auto pulled = [&](const Tensors& seeds) {
        const Gradients found = sweep(outputs[example], seeds,
                                      {.retain = true,
                                       .create_graph = creates_graph(),
                                       .targets = TensorList(targets),
                                       .stop_at_targets = true});
        Tensors own;
        for (const Tensor& target : targets) own.push_back(found.get_or_zeros(target));
        return own;
      };
      // The sweep itself may be under a vmap. If the run had further levels, its own loop sees to
      // that.
      const Tensors seeds = example_of(dys, level, example);
      gradients.push_back(latest_level(inputs[example]) ? pulled(seeds)
                                                        : run_looped(pulled, seeds));
    }
    return batched_from(gradients, level);
  }
};

}  // namespace

Tensors run_looped(TensorsFunction f, const Tensors& inputs) {
  const std::optional<Level> level = latest_level(inputs);
  if (!level) return f(inputs);
  if (level->size == 0) fail("looped: there is no example from which to learn the results' shapes");
  Runs runs{*level};
  Tensors sources;
  for (Size example = 0; example < level->size; ++example)
    runs.inputs.push_back(example_of(inputs, *level, example));
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (!has_level(inputs[k], *level) || !runs.inputs[0][k].tracked()) continue;
    runs.varying.push_back(k);
    sources.push_back(inputs[k]);
  }
  const std::uint64_t first = next_entry_number();
  const Generator start = default_generator();
  for (const Tensors& own : runs.inputs) {
    const OpenLevels outside = OpenLevels::without(*level);
    if (level->shares_draws) default_generator() = start;
    runs.outputs.push_back(run_looped(f, own));
  }
  runs.find_shared(first);
  sources.insert(sources.end(), runs.shared.begin(), runs.shared.end());
  Tensors values = [&] {
    const Setting<bool> unrecorded(recorder.paused, true);
    return batched_from(runs.outputs, *level);
  }();
  return record("looped", std::move(values), sources, std::move(runs));
}

}  // namespace spool::detail

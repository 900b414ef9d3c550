// A function that runs once for each example is one joint op, whose backward is such a loop too.

#include <unordered_set>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/record.hpp>
#include <spool/autograd/tape/batching.hpp>
#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/tape/sweep.hpp>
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

/// What a function did for each example. As a joint op's backward function, it sweeps each run.
struct Runs {
  Level level;
  /// No entry of any run is older, but for the inputs.
  std::uint64_t first;
  /// The tracked inputs that differ between examples, and each example's share of them.
  Tensors varying = {};
  std::vector<Tensors> shares = {};
  std::vector<Tensors> outputs = {};
  /// All else that the runs depend on.
  Tensors shared = {};

  /// Returns each example's own `inputs`.
  std::vector<Tensors> admit(const Tensors& inputs) {
    std::vector<Tensors> of_each;
    of_each.reserve(level.size);
    for (Size example = 0; example < level.size; ++example)
      of_each.push_back(example_of(inputs, level, example));
    shares.resize(level.size);
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      if (!has_level(inputs[k], level) || !of_each[0][k].tracked()) continue;
      varying.push_back(inputs[k]);
      for (Size example = 0; example < level.size; ++example)
        shares[example].push_back(of_each[example][k]);
    }
    return of_each;
  }

  void find_shared() {
    std::unordered_set<const Entry*> seen{nullptr};
    std::vector<Entry*> waiting;
    for (Size example = 0; example < level.size; ++example) {
      for (const Tensor& x : shares[example]) seen.insert(entry_of(x));
      for (const Tensor& y : outputs[example]) waiting.push_back(entry_of(y));
    }
    while (!waiting.empty()) {
      Entry* entry = waiting.back();
      waiting.pop_back();
      if (!seen.insert(entry).second) continue;
      if (entry->number < first || entry->kind == Entry::Kind::parameter) {
        shared.push_back(stand_in_for(*entry));
        continue;
      }
      for (const Edge& edge : entry->edges()) waiting.push_back(edge.target);
    }
  }

  Tensors as_one_op() && {
    const auto has_tangents = [](const Tensors& own) {
      return std::ranges::any_of(own, TangentLevel::reaches);
    };
    if (std::ranges::none_of(outputs, has_tangents)) return std::move(*this).joined();
    // Tangents come through the runs' own ops, which may have rules for them.
    Tensors plain = batched_from(outputs, level);
    const auto is_taped = [](const Tensor& y) {
      return y.tracked() && entry_of(y)->kind != Entry::Kind::carrier;
    };
    if (std::ranges::none_of(plain, is_taped)) return plain;
    const HiddenTangents hidden;
    const Setting<bool> taping(recorder.tapes_tangents, true);
    Tensors values = std::move(*this).joined();
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (values[k].tracked() && plain[k].tracked())
        TangentLevel::share(*entry_of(plain[k]), 0, *entry_of(values[k]));
    }
    return values;
  }

  Tensors joined() && {
    find_shared();
    Tensors values = [&] {
      const Setting<bool> unrecorded(recorder.paused, true);
      return batched_from(outputs, level);
    }();
    Tensors sources = varying;
    sources.insert(sources.end(), shared.begin(), shared.end());
    values = record("looped", std::move(values), sources, std::move(*this));
    if (const auto y = std::ranges::find_if(values, &Tensor::tracked);
        y != values.end() && !entry_of(*y)->edges().empty())
      entry_of(*y)->edges()[0].input().joint->runs_users_code = true;
    return values;
  }

  Tensors operator()(const Tensors& given) const {
    const OpenLevels outside = OpenLevels::without(level);
    Runs back{level, first, varying, shares};
    Tensors dys;
    for (const Tensor& dy : given)
      dys.push_back(has_level(dy, level) ? dy : repeat_over(dy, level));
    for (Size example = 0; const Tensors& seeds : back.admit(dys)) {
      const Tensors& results = outputs[example];
      Tensors targets = shares[example++];
      targets.insert(targets.end(), shared.begin(), shared.end());
      const auto pulled = [&](const Tensors& own) {
        const Gradients found = sweep(results, own,
                                      {.retain = true,
                                       .create_graph = creates_graph(),
                                       .targets = TensorList(targets),
                                       .stop_at_targets = true});
        Tensors gradients;
        for (const Tensor& target : targets) gradients.push_back(found.get_or_zeros(target));
        return gradients;
      };
      // The sweep itself may be under a vmap. If the run had further levels, its own loop sees to
      // that.
      back.outputs.push_back(latest_level(results) ? pulled(seeds) : run_looped(pulled, seeds));
    }
    return std::move(back).as_one_op();
  }
};

}  // namespace

Tensors run_looped(TensorsFunction f, const Tensors& inputs) {
  const std::optional<Level> level = latest_level(inputs);
  if (!level) return f(inputs);
  if (level->size == 0) fail("looped: there is no example from which to learn the results' shapes");
  Runs runs{*level, next_entry_number()};
  const Generator start = default_generator();
  for (const Tensors& own : runs.admit(inputs)) {
    const OpenLevels outside = OpenLevels::without(*level);
    if (level->shares_draws) default_generator() = start;
    runs.outputs.push_back(run_looped(f, own));
  }
  return std::move(runs).as_one_op();
}

}  // namespace spool::detail

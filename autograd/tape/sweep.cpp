#include <spool/autograd/tape/backward_error.hpp>
#include <spool/autograd/tape/batching.hpp>
#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/autograd/tape/frontier.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/tape/recorded_backward.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/tape/routes.hpp>
#include <spool/autograd/tape/subgraph.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/tensor/detail/denormals.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/backend.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>
#include <spool/tensor/primitives/fusion/pending.hpp>

namespace spool::detail {
namespace {

/// Lets `add` give `total` the gradient along one edge.
void along_edge(Entry& entry, const Edge& edge, Accumulator& total, const auto& add) {
  as_rule_of(entry, Rule::backward, edge.position, add);
  if (edge.is_stale) [[unlikely]]
    total.mark_stale();
  notify(&Observer::on_gradient, entry, edge, total);
}

void pull_back_subgraph(Entry& entry, std::span<const Tensor> reached,
                        FunctionRef<Accumulator*(const Edge&)> total_for) {
  Gradients found;
  as_rule_of(entry, Rule::backward, -1,
             [&] { found = entry.joint->subgraph->to_inputs(reached, creates_graph()); });
  for (const Edge& edge : entry.edges()) {
    const Gradient* gradient = GradientsAccess::find(found, edge.target);
    if (Accumulator* total = gradient == nullptr ? nullptr : total_for(edge))
      along_edge(entry, edge, *total, [&] { total->add(*gradient); });
  }
}

[[gnu::noinline]] void pull_back_joint(Entry& entry, std::span<const Tensor> reached,
                                       FunctionRef<Accumulator*(const Edge&)> total_for) {
  const Joint& joint = *entry.joint;
  if (joint.subgraph) return pull_back_subgraph(entry, reached, total_for);
  Needs needs{.inputs = std::vector<bool>(joint.input_count)};
  for (const Edge& edge : entry.edges()) needs.inputs[edge.position] = total_for(edge) != nullptr;
  Tensors dys;
  for (std::size_t k = 0; k < joint.results.size(); ++k) {
    needs.outputs.push_back(k < reached.size() && reached[k].defined());
    dys.push_back(
        needs.outputs[k]
            ? reached[k]
            : DeviceOf(entry.device).zeros(joint.results[k].shape(), joint.results[k].dtype()));
  }
  Tensors gradients;
  as_rule_of(entry, Rule::backward, -1, [&] {
    const RecordedBackward watch(entry, dys, true);
    gradients = joint.backward(
        dys, creates_graph() ? entry.as_outputs(joint.results) : joint.results, needs);
    if (std::ssize(gradients) != joint.input_count) {
      fail("it returned {} gradients for {} inputs", gradients.size(), joint.input_count);
    }
    for (Tensor& gradient : gradients) {
      if (creates_graph()) gradient = watch.checked(std::move(gradient));
    }
  });
  for (const Edge& edge : entry.edges()) {
    if (!needs.inputs[edge.position]) continue;
    Accumulator& total = *total_for(edge);
    along_edge(entry, edge, total, [&] { total.add(std::move(gradients[edge.position])); });
  }
}

[[gnu::noinline]] void apply_recorded(Entry& entry, const Edge& edge, Tensor& dy, const Tensor& y,
                                      Accumulator& total) {
  const RecordedBackward watch(entry, {&dy, 1}, edge.has_captures || y.defined());
  edge.closure->apply({dy, false}, y, total);
}

/// `dy` is used up.
void pull_back_op(Entry& entry, Tensor& dy, Shared<Array> result, const auto& total_for) {
  Tensor y = TensorAccess::make(std::move(result));
  if (creates_graph()) y = linked(std::move(y), entry);
  const std::span edges = entry.edges();
  for (Edge& edge : edges) {
    Accumulator* total = total_for(edge);
    if (total == nullptr) continue;
    along_edge(entry, edge, *total, [&] {
      if (creates_graph()) [[unlikely]]
        return apply_recorded(entry, edge, dy, y, *total);
      edge.closure->apply({dy, &edge == &edges.back()}, y, *total);
    });
  }
}

/// Releases a swept entry even after an exception, since its edges may no longer own their targets.
struct Releaser {
  void operator()(Entry* entry) const { entry->release(); }
};

/// While it lives, freeing an entry writes nothing that threads share.
struct LateReport : Setting<bool> {
  LateReport() : Setting(recorder.reports_freed_later, true) {}
  ~LateReport() { report_freed(); }
};

class Sweep {
 public:
  Sweep(TensorList outputs, const SweepOptions& options)
      : retain_(options.retain || options.create_graph) {
    if (options.targets) routes_.emplace(outputs, *options.targets, options.stop_at_targets);
  }

  void seed(const Tensor& output, const Tensor& gradient) {
    if (gradient.shape() != output.shape()) {
      fail("backward: the seed is {} but the result is {}", gradient.shape(), output.shape());
    }
    if (!output.tracked()) return;
    // It may come out as a gradient, unchanged.
    Tensor own = gradient.tracked() ? gradient : primitives::lasting(gradient);
    if (Accumulator* total = total_of(*entry_of(output))) total->add(std::move(own));
  }

  [[gnu::flatten]] Gradients run() {
    while (const Frontier::Owner slot = frontier_.pop()) step(*slot);
    for (const Frontier::Owner& leaf : frontier_.leaves()) {
      keep(*leaf, leaf->total.finish());
      notify(&Observer::on_leaf, leaf->entry());
    }
    if (!creates_graph()) compute_results();
    return GradientsAccess::make(std::move(results_));
  }

 private:
  Accumulator* total_of(Entry& entry) {
    const Routes::Role role = routes_ ? routes_->role_of(entry) : Routes::Role{.leads_on = true};
    if (!role.is_target && !role.leads_on) return nullptr;
    return &frontier_.slot_of(entry).total;
  }

  [[gnu::noinline]] void keep(const Slot& slot, Gradient gradient) {
    for (Tensor* part : {&gradient.values, &gradient.rows}) {
      if (part->defined() && array_of(*part).is_borrowed()) [[unlikely]]
        *part = primitives::copied(*part);
    }
    if (gradient.values.defined()) results_.push_back({slot.link, std::move(gradient)});
  }

  /// Together, since they share most of their work.
  [[gnu::noinline]] void compute_results() {
    pool::Vector<Tensor*> pending;
    for (LeafGradient& result : results_) {
      if (!array_of(result.gradient.values).is_on_cpu()) pending.push_back(&result.gradient.values);
    }
    if (!pending.empty()) fusion::compute(pending);
  }

  void step(Slot& slot) {
    Entry& entry = slot.entry();
    Tensor& dy = slot.total.total();
    if (routes_) {
      const Routes::Role role = routes_->role_of(entry);
      if (role.is_target) keep(slot, {dy});
      if (!role.leads_on) return;
    }
    const bool is_joint = entry.kind == Entry::Kind::joint;
    if (!is_joint && !dy.defined()) return;
    if (entry.kind == Entry::Kind::output) return hand_over(entry.edges()[0], std::move(dy));

    if (retain_ ? entry.swept.load() : entry.mark_swept()) {
      fail(
          "backward: {} was already swept, and its graph freed. For a second derivative or a "
          "gradient penalty, pass {{.create_graph = true}} to the first sweep. Otherwise detach a "
          "state that is carried between steps, or pass {{.retain = true}} to sweep twice",
          to_string(entry.op));
    }
    const std::unique_ptr<Entry, Releaser> to_release(retain_ ? nullptr : &entry);
    if (is_joint || retain_ || routes_ || is_in_vmap_ || entry.level_count != 0)
      return step_in_general(slot);
    pull_back_op(entry, dy, std::move(entry.result),
                 [this](Edge& edge) { return &frontier_.follow_last_time(edge).total; });
  }

  [[gnu::noinline]] void step_in_general(Slot& slot) {
    Entry& entry = slot.entry();
    const OpenLevels inside = levels_for_backward(
        entry.joint ? std::span<const Level>(entry.joint->levels) : entry.levels());
    const auto total_for = [this](const Edge& edge) { return total_of(edge.input()); };
    if (entry.joint) return pull_back_joint(entry, slot.total.of_outputs(), total_for);
    pull_back_op(entry, slot.total.total(), entry.result, total_for);
  }

  /// Passes an output's gradient to its joint op.
  [[gnu::noinline]] void hand_over(const Edge& edge, Tensor dy) {
    auto& gradients = frontier_.slot_of(edge.input()).total.of_outputs();
    if (std::ssize(gradients) <= edge.position) gradients.resize(edge.position + 1);
    Tensor& total = gradients[edge.position];
    total = total.defined() ? sum_of(total, dy) : std::move(dy);
  }

  LateReport late_report_;
  bool retain_;
  bool is_in_vmap_ = !open_levels.empty();
  std::optional<Routes> routes_;
  Frontier frontier_;
  pool::Vector<LeafGradient> results_;
};

}  // namespace

void pull_back(Entry& entry, std::span<const Tensor> dys,
               FunctionRef<Accumulator*(const Edge&)> total_for) {
  if (entry.joint) return pull_back_joint(entry, dys, total_for);
  Tensor dy = dys[0];
  pull_back_op(entry, dy, entry.result, total_for);
}

Gradients sweep(TensorList outputs, TensorList seeds, const SweepOptions& options) {
  TangentLevel::require_tape(outputs, options.targets);
  const auto hidden = HiddenTangents::unless(options.create_graph);
  const NestedForward if_nested;
  if (!options.create_graph) recorder.exits.by_sweep = true;
  const SweepMode mode(options.create_graph);
  const FlushDenormals flush;
  const Setting naming(fusion::default_name, "gradients");
  std::optional<SweepLevels> levels;
  if (!options.continues_outer) levels.emplace(outputs, seeds);
  if (!outputs.empty() && outputs[0].device() != Device::cpu())
    Backend::of(outputs[0].device()).note_step();
  Sweep sweep(outputs, options);
  for (std::size_t k = 0; k < outputs.size(); ++k) sweep.seed(outputs[k], seeds[k]);
  return sweep.run();
}

Gradients sweep_reached(TensorList outputs, std::span<const Tensor> seeds,
                        const SweepOptions& options) {
  Tensors reached, own_seeds;
  for (std::size_t k = 0; k < seeds.size(); ++k) {
    if (!seeds[k].defined()) continue;
    reached.push_back(outputs[k]);
    own_seeds.push_back(seeds[k]);
  }
  return sweep(reached, own_seeds, options);
}

}  // namespace spool::detail

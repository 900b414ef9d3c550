#include <exception>

#include <spool/autograd/detail/frontier.hpp>
#include <spool/autograd/detail/recorder.hpp>
#include <spool/autograd/detail/routes.hpp>
#include <spool/autograd/detail/sweep.hpp>
#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/denormals.hpp>

namespace spool::detail {
namespace {

/// Runs a backward function, so that whatever it throws names its op.
void as_backward_of(Entry& entry, std::int32_t position, const auto& body) {
  const Setting<Entry*> sweeping(recorder.sweeping, &entry);
  try {
    body();
  } catch (const BackwardError&) {
    throw;
  } catch (const std::exception& error) {
    std::throw_with_nested(BackwardError(entry.op, position, error.what()));
  } catch (...) {
    std::throw_with_nested(
        BackwardError(entry.op, position, "it threw something that is not a std::exception"));
  }
}

[[gnu::noinline]] void pull_back_joint(Entry& entry, std::span<const Tensor> reached,
                                       FunctionRef<Accumulator*(const Edge&)> total_for) {
  const Joint& joint = *entry.joint;
  Needs needs{.inputs = std::vector<bool>(joint.input_count)};
  for (const Edge& edge : entry.edges()) needs.inputs[edge.position] = total_for(edge) != nullptr;
  Tensors dys;
  for (std::size_t k = 0; k < joint.results.size(); ++k) {
    needs.outputs.push_back(k < reached.size() && reached[k].defined());
    dys.push_back(needs.outputs[k] ? reached[k] : zeros_like(joint.results[k]));
  }
  Tensors gradients;
  as_backward_of(entry, -1, [&] {
    gradients = joint.backward(
        dys, recorder.paused ? joint.results : entry.as_outputs(joint.results), needs);
    if (std::ssize(gradients) != joint.input_count) {
      fail("it returned {} gradients for {} inputs", gradients.size(), joint.input_count);
    }
  });
  for (const Edge& edge : entry.edges()) {
    Tensor& gradient = gradients[edge.position];
    if (!needs.inputs[edge.position] || (joint.may_omit && !gradient.defined())) continue;
    Accumulator& total = *total_for(edge);
    as_backward_of(entry, edge.position, [&] { total.add(std::move(gradient)); });
    notify(&Observer::on_gradient, entry, edge, total);
  }
}

/// `dy` is used up.
void pull_back_op(Entry& entry, Tensor& dy, Shared<Array> result, const auto& total_for) {
  Tensor y = TensorAccess::make(std::move(result));
  if (!recorder.paused) y = linked(std::move(y), entry);
  const std::span edges = entry.edges();
  for (Edge& edge : edges) {
    Accumulator* total = total_for(edge);
    if (total == nullptr) continue;
    as_backward_of(entry, edge.position,
                   [&] { edge.closure->apply({dy, &edge == &edges.back()}, y, *total); });
    notify(&Observer::on_gradient, entry, edge, *total);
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
    if (Accumulator* total = total_of(*entry_of(output))) accumulate(*total, gradient);
  }

  [[gnu::flatten]] Gradients run() {
    while (const Frontier::Owner slot = frontier_.pop()) step(*slot);
    for (const Frontier::Owner& leaf : frontier_.leaves()) keep(*leaf, leaf->total.finish());
    notify(&Observer::on_other_work, "(weight gradients)");
    return GradientsAccess::make(std::move(results_));
  }

 private:
  Accumulator* total_of(Entry& entry) {
    return routes_ && !routes_->includes(entry) ? nullptr : &frontier_[entry].total;
  }

  [[gnu::noinline]] void keep(const Frontier::Slot& slot, Gradient gradient) {
    if (gradient.values.defined()) results_.push_back({slot.link, std::move(gradient)});
  }

  void step(Frontier::Slot& slot) {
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
          "backward: {} was already swept, and its graph freed; detach a state that is carried "
          "between steps, or pass {{.retain = true}} to the first backward",
          to_string(entry.op));
    }
    const std::unique_ptr<Entry, Releaser> to_release(retain_ ? nullptr : &entry);
    if (is_joint || retain_ || routes_) return step_in_general(slot);
    pull_back_op(entry, dy, std::move(entry.result),
                 [this](Edge& edge) { return &frontier_.follow_last_time(edge).total; });
  }

  [[gnu::noinline]] void step_in_general(Frontier::Slot& slot) {
    Entry& entry = slot.entry();
    const auto total_for = [this](const Edge& edge) { return total_of(edge.input()); };
    if (entry.joint) return pull_back_joint(entry, slot.total.of_outputs(), total_for);
    pull_back_op(entry, slot.total.total(), entry.result, total_for);
  }

  /// Passes an output's gradient to its joint op.
  [[gnu::noinline]] void hand_over(const Edge& edge, Tensor dy) {
    auto& gradients = frontier_[edge.input()].total.of_outputs();
    if (std::ssize(gradients) <= edge.position) gradients.resize(edge.position + 1);
    Tensor& total = gradients[edge.position];
    total = total.defined() ? total + dy : std::move(dy);
  }

  LateReport late_report_;
  bool retain_;
  std::optional<Routes> routes_;
  Frontier frontier_;
  pool::Vector<LeafGradient> results_;
};

}  // namespace

BackwardError::BackwardError(const OpName& failed, std::int32_t position, const std::string& reason)
    : Error(fmt::format("the backward of {}{}: {}", to_string(failed),
                        position < 0 ? "" : fmt::format(" for input {}", position), reason)),
      op(failed),
      input(position) {}

void pull_back(Entry& entry, std::span<const Tensor> dys,
               FunctionRef<Accumulator*(const Edge&)> total_for) {
  if (entry.joint) return pull_back_joint(entry, dys, total_for);
  Tensor dy = dys[0];
  pull_back_op(entry, dy, entry.result, total_for);
}

Gradients sweep(TensorList outputs, TensorList seeds, const SweepOptions& options) {
  const Setting<bool> paused(recorder.paused, !options.create_graph);
  const kernels::FlushDenormals flush;
  Sweep sweep(outputs, options);
  for (std::size_t k = 0; k < outputs.size(); ++k) sweep.seed(outputs[k], seeds[k]);
  return sweep.run();
}

}  // namespace spool::detail

#include <algorithm>
#include <exception>
#include <unordered_map>

#include <spool/autograd/detail/frontier.hpp>
#include <spool/autograd/detail/recorder.hpp>
#include <spool/autograd/detail/sweep.hpp>
#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/denormals.hpp>

namespace spool::detail {
namespace {

/// Runs a backward function, so that whatever it throws names its op.
void as_backward_of(const Entry& entry, std::int32_t position, const auto& body) {
  const Setting<const Entry*> sweeping(recorder.sweeping, &entry);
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

void pull_back_joint(Entry& entry, std::span<const Tensor> reached,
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

/// Which entries lie on a way from the outputs to the targets.
class Routes {
 public:
  struct Role {
    bool is_target = false;
    bool leads_on = false;
    bool visited = false;
  };

  Routes(TensorList outputs, TensorList targets, bool stop_at_targets) {
    std::uint64_t oldest = std::numeric_limits<std::uint64_t>::max();
    for (const Tensor& target : targets) {
      if (!target.tracked()) continue;
      roles_[entry_of(target)].is_target = true;
      oldest = std::min(oldest, entry_of(target)->number);
    }
    pool::Vector<Entry*> entries;
    const auto meet = [&](Entry* entry) {
      if (entry == nullptr || entry->number <= oldest) return;
      Role& role = roles_[entry];
      if (!std::exchange(role.visited, true) && !(stop_at_targets && role.is_target))
        entries.push_back(entry);
    };
    for (const Tensor& output : outputs) meet(entry_of(output));
    for (std::size_t next = 0; next < entries.size();) {
      for (const Edge& edge : entries[next++]->edges()) meet(&edge.input());
    }
    std::ranges::sort(entries, {}, &Entry::number);
    for (Entry* entry : entries) {
      // Nobody knows any more where a swept entry led, so the sweep must go there and complain.
      roles_[entry].leads_on =
          entry->swept || std::ranges::any_of(entry->edges(), [&](const Edge& edge) {
            return includes(edge.input());
          });
    }
  }

  Role role_of(const Entry& entry) const {
    const auto found = roles_.find(&entry);
    return found == roles_.end() ? Role{} : found->second;
  }

  bool includes(const Entry& entry) const {
    const Role role = role_of(entry);
    return role.is_target || role.leads_on;
  }

 private:
  std::unordered_map<const Entry*, Role, std::hash<const Entry*>, std::equal_to<>,
                     pool::Allocator<std::pair<const Entry* const, Role>>>
      roles_;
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

  void keep(const Frontier::Slot& slot, Gradient gradient) {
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
    pull_back(
        entry,
        is_joint ? std::span<const Tensor>(slot.output_gradients) : std::span<const Tensor>(&dy, 1),
        [&](const Edge& edge) { return total_of(edge.input()); });
    if (!retain_) entry.release();
  }

  /// Passes an output's gradient to its joint op.
  void hand_over(const Edge& edge, Tensor dy) {
    auto& gradients = frontier_[edge.input()].output_gradients;
    if (std::ssize(gradients) <= edge.position) gradients.resize(edge.position + 1);
    Tensor& total = gradients[edge.position];
    total = total.defined() ? total + dy : std::move(dy);
  }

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
  Tensor y = TensorAccess::make(entry.result);
  if (!recorder.paused) y = linked(std::move(y), entry);
  for (const Edge& edge : entry.edges()) {
    Accumulator* total = total_for(edge);
    if (total == nullptr) continue;
    as_backward_of(entry, edge.position, [&] { edge.closure->apply(dys[0], y, *total); });
    notify(&Observer::on_gradient, entry, edge, *total);
  }
}

Gradients sweep(TensorList outputs, TensorList seeds, const SweepOptions& options) {
  const Setting<bool> paused(recorder.paused, !options.create_graph);
  const kernels::FlushDenormals flush;
  Sweep sweep(outputs, options);
  for (std::size_t k = 0; k < outputs.size(); ++k) sweep.seed(outputs[k], seeds[k]);
  return sweep.run();
}

}  // namespace spool::detail

#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/nn/detail/fields.hpp>
#include <spool/optim/detail/update.hpp>
#include <spool/tensor/detail/denormals.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/backend.hpp>

namespace spool {

namespace detail {

std::vector<std::shared_ptr<Cell>> parameter_cells(nn::ModuleRef model) {
  std::vector<std::shared_ptr<Cell>> cells;
  for (const NamedParameter& named : nn::named_parameters(model))
    cells.push_back(cell_of(named.parameter));
  return cells;
}

const std::vector<std::shared_ptr<CellName>>& names_of(const Cell& cell) { return cell.ties.names; }

void Adjustments::add(nn::ModuleRef part, const Change& change) {
  constexpr int most_rounds = 32;
  const auto cells = parameter_cells(part);
  for (const auto& cell : cells) {
    if (const History& history = histories_[*cell];
        history.has_stepped && history.rounds == most_rounds) {
      fail(
          "adjust: a parameter has been adjusted after {} different steps, and each step runs all "
          "those changes; call adjust once, with a function that captures what varies by reference",
          most_rounds);
    }
  }
  for (const auto& cell : cells) {
    History& history = histories_[*cell];
    if (std::exchange(history.has_stepped, false)) ++history.rounds;
    history.changes.emplace_back(count_, change);
  }
  ++count_;
  histories_.prune();
}

void Adjustments::apply(const UpdateJob& job, void* options) const {
  if (count_ == 0) return;
  pool::Vector<const std::pair<Size, Change>*> changes;
  for (const auto& name : names_of(*job.cell)) {
    const History* history = histories_.find(*name);
    if (history == nullptr) continue;
    history->has_stepped = true;
    for (const auto& change : history->changes) changes.push_back(&change);
  }
  // One change may have reached two parameters that have since been tied.
  const auto number = [](const auto* change) { return change->first; };
  std::ranges::sort(changes, {}, number);
  changes.erase(std::ranges::unique(changes, {}, number).begin(), changes.end());
  for (const auto* change : changes) change->second(options);
}

void apply_staged(
    std::span<UpdateJob> jobs,
    FunctionRef<void(const UpdateJob&, Tensor&, const Tensor&, ParameterState&)> advance) {
  std::vector<std::pair<Tensor, ParameterState>> staged;
  for (const UpdateJob& job : jobs) {
    const Cell& cell = *job.cell;
    Tensor value = value_of(cell.value());
    ParameterState state{job.state->steps + 1, job.state->tensors};
    for (Tensor& x : state.tensors) x = x.defined() ? moved(x, cell.device()) : x;
    advance(job, value, job.gradient.dense(cell.shape()), state);
    if (value.shape() != cell.shape())
      fail("update: the optimizer made a {} tensor for a {} parameter", value.shape(),
           cell.shape());
    staged.emplace_back(cell.adopt(std::move(value)), std::move(state));
  }
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    jobs[i].cell->store(std::move(staged[i].first));
    *jobs[i].state = std::move(staged[i].second);
  }
}

}  // namespace detail

namespace optim {

struct Optimizer::Memory {
  std::string name;
  detail::OptimizerStates states;
};

Optimizer::Optimizer(std::string name)
    : memory_(std::make_unique<Memory>(Memory{std::move(name), {}})) {}
Optimizer::Optimizer(const Optimizer& other) : memory_(std::make_unique<Memory>(*other.memory_)) {}
Optimizer::~Optimizer() = default;

Optimizer& Optimizer::operator=(const Optimizer& other) {
  if (this != &other) *memory_ = *other.memory_;
  return *this;
}

UpdateReport Optimizer::update(nn::ModuleRef model, const Gradients& gradients) {
  detail::UpdatePlan plan = detail::plan_update(model, gradients, has_rule());
  run(plan.jobs);
  return std::move(plan.report);
}

void Optimizer::step(nn::ModuleRef model, const Gradients& gradients) {
  detail::UpdatePlan plan = detail::plan_update(model, gradients, has_rule());
  plan.require_complete("step",
                        "use update() and read its report, or freeze the parameters; "
                        "backward(loss, model) leaves out another model's, but then cannot notice "
                        "a forgotten field");
  run(plan.jobs);
}

bool Optimizer::has_rule() {
  return std::ranges::any_of(parts(),
                             [](Optimizer* part) { return part->free_slots().has_value(); });
}

void Optimizer::run(std::span<detail::UpdateJob> jobs) try {
  const NoGrad no_grad;
  const detail::FlushDenormals flush;
  const auto own_parts = parts();
  for (detail::UpdateJob& job : jobs) {
    // A GPU may yet find that these gradients came from a bad index.
    if (job.cell->device() != Device::cpu())
      detail::Backend::of(job.cell->device()).finish_checks();
    job.state = &own_parts[part_for(job.cell)]->memory_->states[*job.cell];
  }
  for (Optimizer* part : own_parts) part->memory_->states.prune();
  apply(jobs);
  detail::notify(&detail::Observer::on_other_work, "(optimizer)");
} catch (const std::bad_alloc&) {
  detail::fail("update: out of memory; nothing was changed");
}

}  // namespace optim

const std::string& detail::OptimizerAccess::name(const optim::Optimizer& optimizer) {
  return optimizer.memory_->name;
}

detail::OptimizerStates& detail::OptimizerAccess::states(const optim::Optimizer& optimizer) {
  return optimizer.memory_->states;
}

}  // namespace spool

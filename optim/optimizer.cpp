#include <spool/autograd/detail/recorder.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/nn/detail/fields.hpp>
#include <spool/optim/detail/update.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/denormals.hpp>

namespace spool {

namespace detail {

std::vector<std::shared_ptr<Cell>> parameter_cells(nn::ModuleRef model) {
  std::vector<std::shared_ptr<Cell>> cells;
  for (const NamedParameter& named : nn::named_parameters(model))
    cells.push_back(cell_of(named.parameter));
  return cells;
}

void Adjustments::add(nn::ModuleRef part, std::size_t change) {
  for (const auto& cell : parameter_cells(part)) changes_[cell].push_back(change);
}

std::span<const std::size_t> Adjustments::of(const UpdateJob& job) const {
  const auto found = changes_.find(job.cell);
  return found == changes_.end() ? std::span<const std::size_t>() : found->second;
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
  detail::UpdatePlan plan = detail::plan_update(model, gradients);
  run(plan.jobs);
  return std::move(plan.report);
}

void Optimizer::step(nn::ModuleRef model, const Gradients& gradients) {
  detail::UpdatePlan plan = detail::plan_update(model, gradients);
  plan.require_complete("step",
                        "use update() and read its report, or freeze the parameters; "
                        "backward(loss, model) leaves out another model's, but then cannot notice "
                        "a forgotten field");
  run(plan.jobs);
}

void Optimizer::run(std::span<detail::UpdateJob> jobs) try {
  const NoGrad no_grad;
  const kernels::FlushDenormals flush;
  for (detail::UpdateJob& job : jobs) job.state = &memory_->states[job.cell];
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

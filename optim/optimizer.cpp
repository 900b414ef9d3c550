#include <algorithm>
#include <cmath>
#include <sstream>

#include <spool/nn/detail/cells.hpp>
#include <spool/optim/detail/update.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/text.hpp>
#include <spool/tensor/kernels/denormals.hpp>
#include <spool/tensor/kernels/reduce.hpp>

namespace spool {

using detail::fail;
using detail::GradientsAccess;

std::ostream& operator<<(std::ostream& stream, const UpdateReport& report) {
  for (const auto& [path, shape] : report.unused)
    stream << "no gradient: " << detail::printable(path) << ' ' << shape << '\n';
  for (const auto& [place, shape] : report.unvisited)
    stream << "not among the model's fields: " << place << ' ' << shape << '\n';
  return stream;
}

namespace detail {

UpdatePlan plan_update(nn::ModuleRef model, const Gradients& gradients) {
  UpdatePlan plan;
  pool::Vector<const Link*> visited;
  for_each_cell(model, [&](const Meeting& met) {
    const Cell& cell = met.cell();
    if (!met.is_first || !cell.leaf) return;
    if (!cell.value.defined())
      fail("update: {} is still {}; call nn::initialize(model, x) first", met.visitor.path(),
           describe_sizes(cell.shape));
    visited.push_back(cell.leaf.get());
    if (cell.frozen) return;
    if (const Gradient* gradient = GradientsAccess::find(gradients, cell.leaf.get())) {
      plan.jobs.push_back({cell_of(met.handle), *gradient});
    } else {
      plan.report.unused.push_back({met.visitor.path(), cell.shape});
    }
  });
  if (plan.jobs.empty() && plan.report.unused.empty()) {
    fail(
        "update: the model has nothing to train: its parameters are frozen, or not listed in "
        "SPOOL_FIELDS");
  }
  std::ranges::sort(visited);
  for (const LeafGradient& item : GradientsAccess::items(gradients)) {
    const Entry& leaf = *entry_of(item.leaf);
    if (leaf.kind == Entry::Kind::parameter &&
        !std::ranges::binary_search(visited, item.leaf.get())) {
      plan.report.unvisited.push_back({to_string(leaf.op), leaf.shape()});
    }
  }
  return plan;
}

void UpdatePlan::require_complete(std::string_view op) const {
  if (report.empty()) return;
  std::ostringstream lines;
  lines << report;
  fail(
      "{}: the gradients do not match the model; nothing was changed\n{}To allow this, use "
      "update() and read its "
      "report, freeze the parameters, or use backward(loss, model)",
      op, lines.str());
}

std::vector<std::shared_ptr<Cell>> parameter_cells(nn::ModuleRef model) {
  std::vector<std::shared_ptr<Cell>> cells;
  for (const NamedParameter& named : nn::named_parameters(model))
    cells.push_back(cell_of(named.parameter));
  return cells;
}

void apply_staged(
    std::span<UpdateJob> jobs,
    FunctionRef<void(const UpdateJob&, Tensor&, const Tensor&, ParameterState&)> advance) {
  std::vector<std::pair<Tensor, ParameterState>> staged;
  for (const UpdateJob& job : jobs) {
    const Cell& cell = *job.cell;
    Tensor value = value_of(cell.value);
    ParameterState state{job.state->steps + 1, job.state->tensors};
    advance(job, value, job.gradient.dense(cell.shape), state);
    const auto check = [&](const Tensor& x) {
      if (x.shape() != cell.shape)
        fail("update: the optimizer made a {} tensor for a {} parameter", x.shape(), cell.shape);
    };
    check(value);
    std::ranges::for_each(state.tensors, check);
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
  plan.require_complete("step");
  run(plan.jobs);
}

void Optimizer::run(std::span<detail::UpdateJob> jobs) {
  const NoGrad no_grad;
  const kernels::FlushDenormals flush;
  for (detail::UpdateJob& job : jobs) job.state = &memory_->states[job.cell];
  apply(jobs);
  detail::notify(&detail::Observer::on_other_work, "(optimizer)");
}

double clip_grad_norm(Gradients& gradients, double limit) {
  if (!(limit >= 0)) fail("clip_grad_norm: the limit is {}; it must not be negative", limit);
  double total = 0;
  const auto& items = GradientsAccess::items(gradients);
  const auto is_parameter = [](const detail::LeafGradient& item) {
    return entry_of(item.leaf)->kind == detail::Entry::Kind::parameter;
  };
  const bool has_parameters = std::ranges::any_of(items, is_parameter);
  for (const auto& item : items) {
    if (is_parameter(item) || !has_parameters)
      total += kernels::sum_of_squares(item.gradient.values);
  }
  const double norm = std::sqrt(total);
  if (norm > limit && std::isfinite(norm)) gradients *= limit / norm;
  return norm;
}

}  // namespace optim

const std::string& detail::OptimizerAccess::name(const optim::Optimizer& optimizer) {
  return optimizer.memory_->name;
}

detail::OptimizerStates& detail::OptimizerAccess::states(const optim::Optimizer& optimizer) {
  return optimizer.memory_->states;
}

}  // namespace spool

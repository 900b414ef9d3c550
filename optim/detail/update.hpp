#pragma once

#include <spool/optim/lbfgs.hpp>
#include <spool/optim/optimizer.hpp>

namespace spool::detail {

/// The update visitor's findings.
struct UpdatePlan {
  pool::Vector<UpdateJob> jobs;
  UpdateReport report;

  void require_complete(std::string_view op, std::string_view remedy) const;
};

UpdatePlan plan_update(nn::ModuleRef model, const Gradients& gradients, bool with_paths = false);

using OptimizerStates = CellMap<ParameterState>;

struct OptimizerAccess {
  static const std::string& name(const optim::Optimizer& optimizer);
  static OptimizerStates& states(const optim::Optimizer& optimizer);
  static void apply(optim::Optimizer& optimizer, std::span<UpdateJob> jobs) {
    optimizer.apply(jobs);
  }
  static std::optional<std::size_t> free_slots(const optim::Optimizer& optimizer) {
    return optimizer.free_slots();
  }
  static std::size_t least_slots(const optim::Optimizer& optimizer) {
    return optimizer.least_slots();
  }
  static pool::Vector<optim::Optimizer*> parts(optim::Optimizer& optimizer) {
    return optimizer.parts();
  }
  static std::size_t part_for(const optim::Optimizer& optimizer,
                              const std::shared_ptr<Cell>& cell) {
    return optimizer.part_for(cell);
  }
  static auto& history(optim::LBFGS& optimizer) { return optimizer.history_; }
};

}  // namespace spool::detail

#pragma once

#include <unordered_map>

#include <spool/optim/optimizer.hpp>

namespace spool::detail {

/// The update visitor's findings.
struct UpdatePlan {
  pool::Vector<UpdateJob> jobs;
  UpdateReport report;

  void require_complete(std::string_view op, std::string_view remedy) const;
};

UpdatePlan plan_update(nn::ModuleRef model, const Gradients& gradients);

using OptimizerStates = std::unordered_map<std::shared_ptr<Cell>, ParameterState>;

struct OptimizerAccess {
  static const std::string& name(const optim::Optimizer& optimizer);
  static OptimizerStates& states(const optim::Optimizer& optimizer);
};

}  // namespace spool::detail

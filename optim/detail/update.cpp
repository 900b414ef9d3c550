#include <algorithm>
#include <sstream>

#include <spool/nn/detail/fields.hpp>
#include <spool/optim/detail/update.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/text.hpp>

namespace spool {

std::ostream& operator<<(std::ostream& stream, const UpdateReport& report) {
  for (const auto& [path, shape] : report.unused)
    stream << "no gradient: " << detail::printable(path) << ' ' << shape << '\n';
  for (const auto& [place, shape] : report.unvisited)
    stream << "not among the model's fields: " << place << ' ' << shape << '\n';
  for (const auto& [path, shape] : report.stale)
    stream << "stale value: " << detail::printable(path) << ' ' << shape << '\n';
  return stream;
}

namespace detail {

UpdatePlan plan_update(nn::ModuleRef model, const Gradients& gradients, bool with_paths) {
  UpdatePlan plan;
  pool::Vector<const Link*> visited;
  for_each_cell(model, [&](const VisitedField& field) {
    const Cell& cell = field.cell();
    if (!field.is_first || !cell.identity()) return;
    if (!cell.value().defined()) fail("update: {} {}", field.visitor.path(), cell.lack());
    visited.push_back(cell.identity().leaf());
    if (cell.identity().frozen) return;
    if (is_narrow(cell.dtype())) {
      fail(
          "update: {} is {}, which would round small steps away; freeze it with nn::freeze, or "
          "convert the model with nn::to(model, DType::f32)",
          field.visitor.path(), cell.dtype());
    }
    const Gradient* gradient = GradientsAccess::find(gradients, cell.identity().leaf());
    if (gradient != nullptr)
      refuse_batched("update", gradient->values,
                     "combine the examples' gradients outside, and step there");
    if (gradient != nullptr && !gradient->is_stale)
      return plan.jobs.push_back(
          {cell_of(field.handle), *gradient, with_paths ? field.visitor.path() : std::string()});
    (gradient == nullptr ? plan.report.unused : plan.report.stale)
        .push_back({field.visitor.path(), cell.shape()});
  });
  if (plan.jobs.empty() && plan.report.empty()) {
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

void UpdatePlan::require_complete(std::string_view op, std::string_view remedy) const {
  if (report.empty()) return;
  std::ostringstream lines;
  lines << report;
  if (!report.unvisited.empty()) {
    lines << "List the member that holds such a parameter in SPOOL_FIELDS, or it is never trained "
             "or saved. If it is listed, these gradients may be from before nn::to changed it.\n";
  }
  if (!report.stale.empty()) {
    lines << "A Tensor keeps the value that it was given; read the Parameter anew at each step, or "
             "detach the old value. update() leaves such a parameter alone.\n";
  }
  fail("{}: the gradients do not match the model; nothing was changed\n{}If this is meant, {}", op,
       lines.str(), remedy);
}

}  // namespace detail
}  // namespace spool

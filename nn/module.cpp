#include <algorithm>
#include <unordered_map>

#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/autograd/ops/logic.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/nn/detail/fields.hpp>
#include <spool/nn/detail/loading.hpp>
#include <spool/nn/module.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool {

using detail::Cell;
using detail::cell_of;
using detail::fail;
using detail::FieldKind;
using detail::for_each_cell;
using detail::handles_of;
using detail::NamedCell;
using detail::state_cells;
using detail::VisitedField;

namespace {

/// The cells of two modules of the same form.
auto matching_cells(std::string_view op, nn::ModuleRef a, nn::ModuleRef b) {
  std::pair cells(state_cells(a), state_cells(b));
  const auto describe = [](const std::vector<NamedCell>& all, std::size_t i) {
    return i < all.size() ? all[i].path + ' ' + detail::describe_sizes(all[i].cell->shape())
                          : "nothing";
  };
  for (std::size_t i = 0; i < std::max(cells.first.size(), cells.second.size()); ++i) {
    const std::string left = describe(cells.first, i), right = describe(cells.second, i);
    if (left != right || cells.first[i].kind != cells.second[i].kind)
      fail("{}: the first has {} where the second has {}", op, left, right);
  }
  return cells;
}

/// The same for a target and a source, which must have one value wherever the target is tied.
auto cells_to_copy(std::string_view op, nn::ModuleRef target, nn::ModuleRef source) {
  auto cells = matching_cells(op, target, source);
  const auto& [to, from] = cells;
  if (!to.empty() && std::ranges::equal(to, from, {}, &NamedCell::cell, &NamedCell::cell) &&
      handles_of(target) != handles_of(source)) {
    fail(
        "{}: the target shares all its values with the source, as a plain copy of a module does; "
        "make it with nn::clone",
        op);
  }
  for (std::size_t i = 0; i < to.size(); ++i) {
    if (from[i].cell->awaits_load())
      fail("{}: the source's {} {}", op, from[i].path, from[i].cell->lack());
    if (to[i].is_first || !from[i].cell->value().defined()) continue;
    const auto first = std::ranges::find(to, to[i].cell, &NamedCell::cell) - to.begin();
    if (from[i].cell == from[first].cell) continue;
    if (!detail::are_equal(from[i].cell->value(), from[first].cell->value()))
      fail("{}: {} and {} are tied in the target, but have different values in the source", op,
           to[first].path, to[i].path);
  }
  return cells;
}

/// Stores `next(cell, position)` in each distinct cell; if any throws, in none.
void replace_values(const std::vector<NamedCell>& cells, const auto& next) {
  const NoGrad no_grad;
  std::vector<Tensor> values(cells.size());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (cells[i].is_first && !cells[i].cell->pending())
      values[i] = cells[i].cell->adopt(next(*cells[i].cell, i));
  }
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (values[i].defined()) cells[i].cell->store(std::move(values[i]));
  }
}

/// The Buffers and Modes on which a model's result may depend, by their paths.
auto untrained_state(nn::ModuleRef model) {
  std::vector<std::pair<std::string, Tensor>> state;
  for_each_cell(model, [&](const VisitedField& field) {
    std::string path = field.visitor.path();
    if (field.kind != FieldKind::parameter && !path.ends_with("num_batches_tracked"))
      state.emplace_back(std::move(path), field.handle.value());
  });
  return state;
}

/// `with_parameters` runs every member of an ensemble on the Buffers and Modes of one.
void require_same_untrained_state(const std::vector<nn::ModuleRef>& models) {
  const auto first = untrained_state(models[0]);
  for (std::size_t k = 1; k < models.size() && !first.empty(); ++k) {
    const auto is_same = [](const auto& a, const auto& b) {
      return &detail::array_of(a.second) == &detail::array_of(b.second) ||
             detail::are_equal(a.second, b.second);
    };
    const auto differing = std::ranges::mismatch(first, untrained_state(models[k]), is_same).in1;
    if (differing == first.end()) continue;
    fail(
        "stack_parameters: models 0 and {} differ in {}, which is no Parameter, so they cannot run "
        "as one; run them in a loop, or use a layer without such state, as GroupNorm",
        k, differing->first);
  }
}

void set_frozen(nn::ModuleRef model, bool frozen) {
  for (const NamedCell& named : state_cells(model)) named.cell->set_frozen(frozen);
}

}  // namespace

std::vector<Tensor> detail::stacked_parameters(const std::vector<nn::ModuleRef>& models) {
  if (models.empty()) fail("stack_parameters: there is no model");
  std::vector<std::vector<Tensor>> of_each(nn::named_parameters(models[0]).size());
  for (const nn::ModuleRef model : models) {
    const auto [first, own] = matching_cells("stack_parameters", models[0], model);
    std::unordered_map<const Cell*, const Cell*> counterparts;
    for (std::size_t k = 0; k < own.size(); ++k) {
      if (own[k].is_first != first[k].is_first ||
          counterparts.try_emplace(own[k].cell.get(), first[k].cell.get()).first->second !=
              first[k].cell.get())
        fail("stack_parameters: the models differ in what {} is tied to", own[k].path);
    }
    const std::vector<Tensor> values = nn::parameter_values(model);
    for (std::size_t k = 0; k < values.size(); ++k) of_each[k].push_back(values[k]);
  }
  require_same_untrained_state(models);
  std::vector<Tensor> stacks;
  stacks.reserve(of_each.size());
  for (const auto& values : of_each) stacks.push_back(stack(values));
  return stacks;
}

void detail::convert_cells(nn::ModuleRef model, DType dtype) {
  require_floating("nn::to", dtype);
  std::vector<NamedCell> cells = state_cells(model);
  std::erase_if(cells, [](const NamedCell& named) { return !is_floating(named.cell->dtype()); });
  for (const auto& [path, cell, kind, is_first] : cells) {
    if (cell->value().defined())
      require_in_range("nn::to: " + path, cell->value(), cell->dtype_for(dtype));
  }
  for (const NamedCell& named : cells) named.cell->convert(dtype, named.cell->device());
}

void detail::move_cells(nn::ModuleRef model, Device device) {
  for (const NamedCell& named : state_cells(model))
    named.cell->convert(named.cell->dtype(), device);
}

namespace nn {

std::vector<Tensor> parameter_values(ModuleRef model) {
  std::vector<Tensor> values;
  for (const NamedParameter& named : named_parameters(model)) values.push_back(named.parameter);
  return values;
}

void tie(ModuleRef a, ModuleRef b) {
  const auto [kept, dropped] = matching_cells("tie", a, b);
  for (std::size_t i = 0; i < dropped.size(); ++i) {
    const auto paths_here = std::ranges::count(dropped, dropped[i].cell, &NamedCell::cell);
    if (dropped[i].cell != kept[i].cell && dropped[i].cell->ties.extra_paths >= paths_here) {
      fail("tie: the second argument is already tied to something else; pass it first");
    }
  }
  std::size_t next = 0;
  for_each_cell(b, [&, &kept = kept](const VisitedField& field) {
    if (field.kind == FieldKind::mode) return;
    const std::shared_ptr<Cell>& shared = kept[next++].cell;
    if (cell_of(field.handle) != shared) {
      shared->ties.successor = nullptr;
      field.cell().ties.successor = shared;
      for (const auto& name : field.cell().ties.names) {
        if (std::ranges::count(shared->ties.names, name) == 0) shared->ties.names.push_back(name);
      }
    }
    cell_of(field.handle) = shared;
    ++field.cell().ties.extra_paths;
  });
}

void reset_parameters(ModuleRef model) {
  replace_values(state_cells(model),
                 [](const Cell& cell, std::size_t) { return cell.draw(cell.shape()); });
}

void set_training(ModuleRef model, bool training) {
  for_each_cell(model, [&](const VisitedField& field) {
    if (field.kind == FieldKind::mode)
      field.handle.assign(detail::DeviceOf(Device::cpu()).full({}, Size{training}, DType::boolean));
  });
}

void freeze(ModuleRef model) { set_frozen(model, true); }

void unfreeze(ModuleRef model) { set_frozen(model, false); }

void copy_state(ModuleRef target, ModuleRef source) {
  const auto cells = cells_to_copy("copy_state", target, source);
  replace_values(cells.first,
                 [&](const Cell&, std::size_t i) { return cells.second[i].cell->value(); });
}

void blend(ModuleRef target, ModuleRef source, double weight) {
  if (!(weight >= 0 && weight <= 1)) fail("blend: the weight {} is outside [0, 1]", weight);
  const auto cells = cells_to_copy("blend", target, source);
  replace_values(cells.first, [&](const Cell& cell, std::size_t i) {
    Tensor goal = detail::moved(cells.second[i].cell->value(), cell.device());
    if (!is_floating(cell.dtype()) || weight == 1) return goal;
    if (cell.awaits_load()) fail("blend: the target's {} {}", cells.first[i].path, cell.lack());
    if (detail::is_narrow(cell.dtype()) && weight > 0 && weight < 0.125 &&
        !detail::are_equal(goal, cell.value())) {
      fail(
          "blend: the target's {} is {}, which would round small steps away; convert it with "
          "nn::to(target, DType::f32)",
          cells.first[i].path, cell.dtype());
    }
    // The infinities of a mask have no difference.
    const Tensor is_there = goal == cell.value();
    return cell.value() + weight * (where(is_there, 0, goal) - where(is_there, 0, cell.value()));
  });
}

}  // namespace nn

Gradients backward(const Tensor& loss, nn::ModuleRef model, const BackwardOptions& options) {
  return detail::backward_to(loss, nn::parameter_values(model), options);
}

}  // namespace spool

#include <spool/nn/detail/fields.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/pool_map.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool {
namespace detail {

namespace {

/// Calls `body(kind, handle, visitor)` at every field.
template <class Body>
class FieldVisitor final : public nn::Visitor {
 public:
  explicit FieldVisitor(Body body) : body_(std::move(body)) {}

 private:
  void on_parameter(const Parameter& parameter) override {
    body_(FieldKind::parameter, parameter, *this);
  }
  void on_buffer(const nn::Buffer& buffer) override { body_(FieldKind::buffer, buffer, *this); }
  void on_mode(const nn::Mode& mode) override {
    body_(FieldKind::mode, ModeAccess::flag(mode), *this);
  }

  Body body_;
};

struct ModuleFinder final : nn::Visitor {
  void on_module(Footprint module) override { found.push_back({path(), module}); }

  std::vector<NamedModule> found;
};

[[noreturn]] void refuse_sharing(nn::ModuleRef model, const Cell& cell) {
  std::string paths;
  FieldVisitor collector([&](FieldKind, const CellHandle& handle, const nn::Visitor& visitor) {
    if (cell_of(handle).get() == &cell) paths += (paths.empty() ? "" : " and ") + visitor.path();
  });
  model.visit(collector);
  fail(
      "{} are one and the same, because copying a module shares its parameters; construct each "
      "layer anew or use nn::clone, or call nn::tie if sharing is meant",
      paths);
}

}  // namespace

void for_each_cell(nn::ModuleRef model, FunctionRef<void(const VisitedField&)> body) {
  pool::Map<const Cell*, Size> meetings;
  FieldVisitor walker([&](FieldKind kind, const CellHandle& handle, const nn::Visitor& visitor) {
    const Cell& cell = *cell_of(handle);
    const Size earlier = meetings[&cell]++;
    if (earlier > cell.ties.extra_paths && kind != FieldKind::mode) refuse_sharing(model, cell);
    body({kind, handle, earlier == 0, visitor});
  });
  model.visit(walker);
}

std::vector<NamedCell> state_cells(nn::ModuleRef model) {
  std::vector<NamedCell> cells;
  for_each_cell(model, [&](const VisitedField& field) {
    if (field.kind != FieldKind::mode)
      cells.push_back({field.visitor.path(), cell_of(field.handle), field.kind, field.is_first});
  });
  return cells;
}

std::unordered_set<const CellHandle*> handles_of(nn::ModuleRef model) {
  std::unordered_set<const CellHandle*> handles;
  for_each_cell(model, [&](const VisitedField& field) { handles.insert(&field.handle); });
  return handles;
}

Declared declared_in(nn::ModuleRef model) {
  Declared declared{nn::named_parameters(model)};
  for_each_cell(model, [&](const VisitedField& field) { declared.cells.push_back(&field.cell()); });
  ModuleFinder finder;
  model.visit(finder);
  declared.modules = std::move(finder.found);
  return declared;
}

Constructing::~Constructing() noexcept(false) {
  if (std::uncaught_exceptions() > earlier_exceptions_) return;
  const Location location = running_.made_at;
  for_each_cell(layer_, [&](const VisitedField& field) {
    if (Entry* leaf = field.cell().identity().leaf()) leaf->op.location = location;
    CellAccess::layer_location(field.handle) = location;
  });
}

}  // namespace detail

namespace nn {

// Layers branch on it, so it stays on the CPU.
Mode::Mode() : flag_(detail::DeviceOf(Device::cpu()).ones({}, DType::boolean)) {}

Visitor::Step::Step(Visitor& owner, std::string_view field_name, Size position)
    : visitor(owner),
      name(field_name),
      index(position),
      outer(std::exchange(owner.innermost_, this)) {}

std::string Visitor::path() const {
  std::string text;
  for (const Step* step = innermost_; step != nullptr; step = step->outer) {
    const std::string name =
        step->index < 0 ? std::string(step->name) : std::to_string(step->index);
    text.insert(0, name.empty() || text.empty() ? name : name + '.');
  }
  return text;
}

std::vector<NamedParameter> named_parameters(ModuleRef model) {
  std::vector<NamedParameter> parameters;
  detail::for_each_cell(model, [&](const detail::VisitedField& field) {
    if (field.kind == detail::FieldKind::parameter && field.is_first) {
      parameters.push_back({field.visitor.path(), static_cast<const Parameter&>(field.handle)});
    }
  });
  return parameters;
}

}  // namespace nn
}  // namespace spool

#pragma once

#include <unordered_set>

#include <spool/autograd/detail/cell_access.hpp>
#include <spool/nn/sequential.hpp>
#include <spool/tensor/detail/function_ref.hpp>

namespace spool::detail {

struct ModeAccess {
  static const CellHandle& flag(const nn::Mode& mode) { return mode.flag_; }
};

struct LayerAccess {
  static Location& location(nn::Layer& layer) { return layer.location_; }
  static Location location(const nn::Layer& layer) { return layer.location_; }
};

enum class FieldKind : std::uint8_t { parameter, buffer, mode };

/// One meeting with a cell, on a walk through a module.
struct Meeting {
  FieldKind kind;
  const CellHandle& handle;
  /// False at the later paths of a tied cell.
  bool is_first;
  const nn::Visitor& visitor;

  Cell& cell() const { return *cell_of(handle); }
};

/// Throws if a Parameter or Buffer is met at more paths than were tied.
void for_each_cell(nn::ModuleRef model, FunctionRef<void(const Meeting&)> body);

struct NamedCell {
  std::string path;
  std::shared_ptr<Cell> cell;
  FieldKind kind;
  bool is_first;
};

/// The Parameters and Buffers at all their paths, in visiting order.
std::vector<NamedCell> state_cells(nn::ModuleRef model);

/// Which tell a module from a copy that shares its cells.
std::unordered_set<const CellHandle*> handles_of(nn::ModuleRef model);

/// Makes reports name `location` as the place where a new layer, and its parameters, were made.
void place(nn::ModuleRef layer, Location location);

}  // namespace spool::detail

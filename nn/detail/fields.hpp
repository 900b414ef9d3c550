#pragma once

#include <unordered_set>

#include <spool/autograd/parameters/cell_access.hpp>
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

/// A Parameter, Buffer or Mode at one of its paths in a module.
struct VisitedField {
  FieldKind kind;
  const CellHandle& handle;
  /// False at the later paths of a tied cell.
  bool is_first;
  const nn::Visitor& visitor;

  Cell& cell() const { return *cell_of(handle); }
};

/// Throws if a Parameter or Buffer is met at more paths than were tied.
void for_each_cell(nn::ModuleRef model, FunctionRef<void(const VisitedField&)> body);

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

/// Lives in the body of a layer's constructor. Errors there name `location` as the place where the
/// layer was made, and afterwards its fields remember that place.
class Constructing {
 public:
  template <class Layer>
  Constructing(const Layer& layer, Location location) : layer_(layer), running_(layer, location) {}
  ~Constructing() noexcept(false);

 private:
  nn::ModuleRef layer_;
  RunningLayer running_;
  int earlier_exceptions_ = std::uncaught_exceptions();
};

}  // namespace spool::detail

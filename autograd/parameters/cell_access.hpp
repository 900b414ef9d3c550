#pragma once

#include <spool/autograd/parameters/cell.hpp>
#include <spool/autograd/parameters/declarations.hpp>

namespace spool::detail {

struct CellAccess {
  std::shared_ptr<Cell>& operator()(const CellHandle& handle) const { return handle.cell_; }
  static Location& layer_location(const CellHandle& handle) { return handle.layer_location_; }
};

/// A handle's cell, which spool's own visitors may also rebind.
inline constexpr CellAccess cell_of;

inline std::optional<std::string> path_of(std::span<const NamedParameter> declared,
                                          const Cell& cell) {
  for (const auto& [path, parameter] : declared) {
    if (cell_of(parameter).get() == &cell) return path;
  }
  return std::nullopt;
}

}  // namespace spool::detail

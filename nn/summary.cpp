#include <algorithm>

#include <spool/nn/detail/fields.hpp>
#include <spool/nn/module.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/text.hpp>

namespace spool::nn {

using detail::FieldKind;
using detail::NamedCell;
using detail::state_cells;

std::string summary(ModuleRef model) {
  const auto cells = state_cells(model);
  std::size_t width = 4;
  for (const NamedCell& named : cells) width = std::max(width, named.path.size());
  std::string table =
      fmt::format("{:<{}}  {:<20}{:<9}{:>10}\n", "path", width, "shape", "dtype", "elements");
  Size total = 0, trainable = 0;
  for (const auto& [path, cell, kind, is_first] : cells) {
    const Size count = cell->pending() ? 0 : cell->shape().numel();
    const std::string_view note = !is_first                   ? "  tied"
                                  : kind == FieldKind::buffer ? "  buffer"
                                  : cell->identity().frozen   ? "  frozen"
                                                              : "";
    table +=
        fmt::format("{:<{}}  {:<20}{:<9}{:>10}{}\n", detail::printable(path), width,
                    detail::describe_sizes(cell->shape()), to_string(cell->dtype()), count, note);
    total += is_first && kind == FieldKind::parameter ? count : 0;
    trainable += is_first && cell->identity().trainable() ? count : 0;
  }
  return table + fmt::format("{} parameters, {} trainable\n", total, trainable);
}

}  // namespace spool::nn

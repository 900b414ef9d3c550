#include <unordered_map>

#include <spool/nn/detail/fields.hpp>
#include <spool/nn/module.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {
namespace {

using Replacements = std::unordered_map<const Cell*, std::shared_ptr<Cell>>;

/// Points the fields of `copy` at their replacements.
void rebind(nn::ModuleRef original, nn::ModuleRef copy, const Replacements& replacements) {
  const auto originals = handles_of(original);
  for_each_cell(copy, [&](const VisitedField& field) {
    if (originals.contains(&field.handle))
      fail("cannot copy the module: it reaches {} through a pointer or a reference",
           field.visitor.path());
  });
  for_each_cell(copy, [&](const VisitedField& field) {
    if (const auto found = replacements.find(&field.cell()); found != replacements.end())
      cell_of(field.handle) = found->second;
  });
}

}  // namespace

void unshare_cells(nn::ModuleRef original, nn::ModuleRef copy) {
  Replacements replacements;
  for_each_cell(original, [&](const VisitedField& field) {
    if (field.is_first) replacements[&field.cell()] = field.cell().clone();
  });
  for (const auto& [old, cell] : replacements) {
    if (replacements.contains(old->origin.scale_source()))
      cell->origin.scaled_like = replacements.at(old->origin.scale_source());
  }
  rebind(original, copy, replacements);
}

void substitute_parameters(nn::ModuleRef original, nn::ModuleRef copy, TensorList values) {
  const auto parameters = nn::named_parameters(original);
  if (parameters.size() != values.size()) {
    fail("with_parameters: the model has {} parameters, but {} tensors were given",
         parameters.size(), values.size());
  }
  Replacements replacements;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Cell& old = *cell_of(parameters[i].parameter);
    if (values[i].shape() != old.shape()) {
      fail("with_parameters: {} is {}, but tensor {} is {}", parameters[i].path,
           describe_sizes(old.shape()), i, values[i].shape());
    }
    replacements[&old] = old.substitute(values[i]);
  }
  rebind(original, copy, replacements);
}

}  // namespace spool::detail

#include <spool/autograd/ops.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/nn/detail/loading.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/text.hpp>

namespace spool {
namespace detail {
namespace {

constexpr const char* version_key = "spool_format";

using Readers = std::map<std::string, Reader>;

Readers renamed(Readers readers, const nn::LoadOptions& options, const std::string& source) {
  if (!options.rename) return readers;
  Readers result;
  for (auto& [name, read] : readers) {
    const std::optional<std::string> path = options.rename(name);
    if (path && !result.emplace(*path, std::move(read)).second)
      fail("{}: two entries are renamed to {}", source, printable(*path));
  }
  return result;
}

Tensor read_for(const NamedCell& named, const Reader& read, const nn::LoadOptions& options,
                const std::string& source) {
  const DType wanted = named.cell->dtype();
  // A transform gets the file's values before they are rounded to a narrow float.
  const bool converts = is_floating(wanted) && !(options.transform && is_narrow(wanted));
  // A value that may be out of range is converted later, where that is checked.
  Tensor value = read([&](DType stored) {
    return converts && is_floating(stored) && !may_overflow(stored, wanted) ? wanted : stored;
  });
  if (!options.transform) return value;
  return naming(source + ": the transform of " + named.path, [&] {
    Tensor result = options.transform(named.path, value);
    if (!result.defined()) fail("it returned an undefined tensor; rename passes over an entry");
    return result;
  });
}

/// Older versions of PyTorch had no such Buffer, and nothing is computed from it.
bool is_batch_count(const NamedCell& named) {
  return named.kind == FieldKind::buffer && ('.' + named.path).ends_with(".num_batches_tracked");
}

/// PyTorch takes a scalar as `[1]` too, and converting a whole model makes floats of its integers.
Tensor in_usual_form(Tensor value, const Cell& cell) {
  if (cell.shape().empty() && value.shape() == Shape{1}) value = reshape(value, {});
  if (cell.dtype() != DType::i64 || !is_floating(value.dtype())) return value;
  const bool is_whole = all((value == round(value)) & (abs(value) < 0x1p63)).item() != 0;
  return is_whole ? converted(value, DType::i64) : value;
}

io::TensorMap state_of(nn::ModuleRef model, const nn::SaveOptions& options) {
  io::TensorMap state;
  for (const auto& [path, cell, kind, is_first] : state_cells(model)) {
    if (options.trainable_only && cell->identity().frozen) continue;
    if (!cell->value().defined()) fail("state_dict: {} {}", path, cell->lack());
    if (!state.emplace(path, value_of(cell->value())).second)
      fail("state_dict: two fields have the path {}", path);
  }
  return state;
}

}  // namespace

io::Metadata format_metadata(int version) {
  return {{"format", "pt"}, {version_key, std::to_string(version)}};
}

Catalogue open_saved(const std::filesystem::path& path) {
  Catalogue archive = open_any(path);
  if (const auto found = archive.metadata.find(version_key);
      found != archive.metadata.end() && found->second != "1" && found->second != "2") {
    fail("{}: it is in spool's format {}, but this release reads formats 1 and 2; upgrade spool",
         path.string(), printable(found->second));
  }
  return archive;
}

bool are_equal(const Tensor& a, const Tensor& b) {
  const NoGrad no_grad;
  const Tensor first = flatten(a), second = flatten(b);
  // In pieces, since tied values are often a model's largest.
  constexpr Size piece = Size{1} << 16;
  for (Size start = 0; start < first.numel(); start += piece) {
    const Tensor x = slice(first, 0, start, start + piece),
                 y = slice(second, 0, start, start + piece);
    if (all((x == y) | (isnan(x) & isnan(y))).item() == 0) return false;
  }
  return true;
}

void StagedLoad::commit() {
  for (auto& [cell, value] : values) cell->store(std::move(value));
}

StagedLoad stage_load(nn::ModuleRef model, Catalogue catalogue, const nn::LoadOptions& options,
                      const std::string& source) {
  Readers state = renamed(std::move(catalogue.readers), options, source);
  const std::vector<NamedCell> cells = state_cells(model);
  StagedLoad staged;
  std::string problems;
  const auto complain = [&](const std::string& line) { problems += "\n  " + printable(line); };
  std::unordered_map<const Cell*, std::string> found_at;
  for (const NamedCell& named : cells) {
    const auto& [path, cell, kind, is_first] = named;
    auto entry = state.extract(path);
    if (entry.empty()) continue;
    Tensor value = in_usual_form(read_for(named, entry.mapped(), options, source), *cell);
    const std::string& first_path = found_at.emplace(cell.get(), path).first->second;
    if (!cell->accepts(value.shape()) ||
        (is_floating(value.dtype()) != is_floating(cell->dtype()))) {
      complain(fmt::format("misshapen: {} is {}{}, but the model's is {}{}", path, value.dtype(),
                           value.shape(), cell->dtype(), describe_sizes(cell->shape())));
    } else if (!staged.values.contains(cell)) {
      staged.values[cell] = naming(source + ": " + printable(path),
                                   [&, &own = cell] { return own->adopt(std::move(value)); });
    } else if (!are_equal(converted(value, cell->dtype()), staged.values[cell])) {
      complain(
          fmt::format("conflicting: {} and {} are tied in the model, but have different values",
                      first_path, path));
    }
  }
  for (const NamedCell& named : cells) {
    if (found_at.contains(named.cell.get()) || (is_batch_count(named) && !options.allow_missing))
      continue;
    staged.report.missing.push_back(named.path);
    if (!options.allow_missing) complain("missing: " + named.path);
  }
  for (const auto& [name, value] : state) {
    staged.report.unexpected.push_back(name);
    if (!options.allow_unexpected) complain("unexpected: " + name);
  }
  if (!problems.empty())
    fail("{}: it does not match the model, which is unchanged{}", source, problems);
  return staged;
}

}  // namespace detail

namespace nn {

io::TensorMap state_dict(ModuleRef model) { return detail::state_of(model, {}); }

LoadReport load_state_dict(ModuleRef model, io::TensorMap state, const LoadOptions& options) {
  detail::StagedLoad staged = detail::stage_load(model, detail::Catalogue::of(std::move(state)),
                                                 options, "load_state_dict");
  staged.commit();
  return staged.report;
}

void save(ModuleRef model, const std::filesystem::path& path, const SaveOptions& options) {
  const io::TensorMap state = detail::state_of(model, options);
  const auto is_frozen = [](const NamedParameter& named) { return named.parameter.frozen(); };
  if (options.trainable_only && std::ranges::all_of(named_parameters(model), is_frozen))
    detail::fail("save: the model has no trainable parameter; {} is unchanged", path.string());
  if (path.extension() == ".npz") return io::save_npz(path, state);
  io::save_safetensors(path, state, detail::format_metadata(1));
}

LoadReport load(ModuleRef model, const std::filesystem::path& path, const LoadOptions& options) {
  detail::Catalogue archive = detail::open_saved(path);
  const std::string hint =
      archive.metadata.contains("optimizer") ? " (from save_training, for load_training)" : "";
  detail::StagedLoad staged =
      detail::stage_load(model, std::move(archive), options, path.string() + hint);
  staged.commit();
  return staged.report;
}

}  // namespace nn
}  // namespace spool

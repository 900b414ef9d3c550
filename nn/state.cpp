#include <spool/nn/detail/loading.hpp>
#include <spool/tensor/allclose.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/text.hpp>

namespace spool {
namespace detail {
namespace {

constexpr const char* version_key = "spool_format";
constexpr const char* version = "1";

io::TensorMap renamed(io::TensorMap state, const nn::LoadOptions& options,
                      const std::string& source) {
  if (!options.rename) return state;
  io::TensorMap result;
  for (auto& [name, value] : state) {
    const std::optional<std::string> path = options.rename(name);
    if (path && !result.emplace(*path, std::move(value)).second)
      fail("{}: two entries are renamed to {}", source, printable(*path));
  }
  return result;
}

}  // namespace

io::Metadata format_metadata() { return {{"format", "pt"}, {version_key, version}}; }

io::Archive load_archive(const std::filesystem::path& path) {
  io::Archive archive = io::load(path);
  if (const auto found = archive.metadata.find(version_key);
      found != archive.metadata.end() && found->second != version) {
    fail("{}: it is in spool's format {}, but this release reads format {}; upgrade spool",
         path.string(), printable(found->second), version);
  }
  return archive;
}

void StagedLoad::commit() {
  for (auto& [cell, value] : values) cell->store(std::move(value));
}

StagedLoad stage_load(nn::ModuleRef model, io::TensorMap state, const nn::LoadOptions& options,
                      const std::string& source) {
  state = renamed(std::move(state), options, source);
  const std::vector<NamedCell> cells = state_cells(model);
  StagedLoad staged;
  std::string problems;
  const auto complain = [&](const std::string& line) { problems += "\n  " + printable(line); };
  std::unordered_map<const Cell*, std::string> found_at;
  for (const auto& [path, cell, kind, is_first] : cells) {
    auto entry = state.extract(path);
    if (entry.empty()) continue;
    Tensor& value = entry.mapped();
    const std::string& first_path = found_at.emplace(cell.get(), path).first->second;
    if (!cell->accepts(value.shape()) || (is_floating(value.dtype()) != is_floating(cell->dtype))) {
      complain(fmt::format("misshapen: {} is {}{}, but the model's is {}{}", path, value.dtype(),
                           value.shape(), cell->dtype, describe_sizes(cell->shape)));
    } else if (!staged.values.contains(cell)) {
      staged.values[cell] = cell->adopt(std::move(value));
    } else if (!allclose(converted(value, cell->dtype), staged.values[cell],
                         {.rtol = 0, .atol = 0, .equal_nan = true})) {
      complain(
          fmt::format("conflicting: {} and {} are tied in the model, but have different values",
                      first_path, path));
    }
  }
  for (const NamedCell& named : cells) {
    if (found_at.contains(named.cell.get())) continue;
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

io::TensorMap state_dict(ModuleRef model) {
  io::TensorMap state;
  for (const auto& [path, cell, kind, is_first] : detail::state_cells(model)) {
    if (!cell->value.defined())
      detail::fail("state_dict: {} is still {}; call nn::initialize(model, x) first", path,
                   detail::describe_sizes(cell->shape));
    if (!state.emplace(path, detail::value_of(cell->value)).second)
      detail::fail("state_dict: two fields have the path {}", path);
  }
  return state;
}

LoadReport load_state_dict(ModuleRef model, io::TensorMap state, const LoadOptions& options) {
  detail::StagedLoad staged =
      detail::stage_load(model, std::move(state), options, "load_state_dict");
  staged.commit();
  return staged.report;
}

void save(ModuleRef model, const std::filesystem::path& path) {
  if (path.extension() == ".npz") return io::save_npz(path, state_dict(model));
  io::save_safetensors(path, state_dict(model), detail::format_metadata());
}

LoadReport load(ModuleRef model, const std::filesystem::path& path, const LoadOptions& options) {
  io::Archive archive = detail::load_archive(path);
  const std::string hint =
      archive.metadata.contains("optimizer") ? " (from save_training, for load_training)" : "";
  detail::StagedLoad staged =
      detail::stage_load(model, std::move(archive.tensors), options, path.string() + hint);
  staged.commit();
  return staged.report;
}

}  // namespace nn
}  // namespace spool

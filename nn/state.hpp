#pragma once

#include <spool/nn/visitor.hpp>
#include <spool/tensor/io/files.hpp>

/// A model's Parameters and Buffers under PyTorch's `state_dict` keys, in memory and in files.
namespace spool::nn {

/// For `load` and `load_state_dict`.
struct LoadOptions {
  /// Keeps the values that the file lacks.
  bool allow_missing = false;
  /// Passes over those that the model lacks.
  bool allow_unexpected = false;
  /// Maps each name in the file to a path in the model, or to nothing to pass over it.
  std::function<std::optional<std::string>(const std::string&)> rename = {};
  /// Changes a tensor on its way to a path in the model: to transpose it, say.
  std::function<Tensor(const std::string& path, const Tensor& value)> transform = {};
};

/// For `save`.
struct SaveOptions {
  /// Leaves out frozen Parameters. Such a file loads with `allow_missing`.
  bool trainable_only = false;
};

/// What a partial load left out.
struct LoadReport {
  /// The model's paths that the file lacks.
  std::vector<std::string> missing;
  /// The file's names that the model lacks.
  std::vector<std::string> unexpected;
};

/// A tied value is listed under each of its paths.
io::TensorMap state_dict(ModuleRef model);

/// All or nothing: one error lists every missing, unexpected and misshapen entry, and the model is
/// then unchanged. Floats take the model's dtype, and `infer` widths are fixed.
LoadReport load_state_dict(ModuleRef model, io::TensorMap state, const LoadOptions& options = {});

/// Writes safetensors or, if the path ends in `.npz`, that.
void save(ModuleRef model, const std::filesystem::path& path, const SaveOptions& options = {});
/// `load_state_dict` from a safetensors or `.npz` file, an index of shards, or a Hugging Face
/// folder. It reads one tensor at a time, and none that it passes over.
LoadReport load(ModuleRef model, const std::filesystem::path& path,
                const LoadOptions& options = {});

}  // namespace spool::nn

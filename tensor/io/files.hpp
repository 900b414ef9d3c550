#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <spool/tensor/tensor.hpp>

/// Tensor files. Every integer loads as i64. A bad file is an `Error` that
/// names it. A save replaces the old file in one step, so a crash or a full disk leaves that whole.
namespace spool::io {

/// Tensors by name.
using TensorMap = std::map<std::string, Tensor>;
/// The strings in a safetensors header.
using Metadata = std::map<std::string, std::string>;

/// How the functions here read a file.
struct ReadOptions {
  /// Keeps bf16 and f16, which otherwise load as f32.
  bool keep_narrow = false;
};

/// Reads one array, as `numpy.save` writes it.
Tensor load_npy(const std::filesystem::path& path, const ReadOptions& options = {});
/// Writes one array. NumPy's formats have f16, but no bf16.
void save_npy(const std::filesystem::path& path, const Tensor& x);

/// Reads named arrays, compressed or not.
TensorMap load_npz(const std::filesystem::path& path, const ReadOptions& options = {});
/// Writes named arrays, for `numpy.load`.
void save_npz(const std::filesystem::path& path, const TensorMap& tensors);

/// What a safetensors file holds.
struct Archive {
  /// By name.
  TensorMap tensors;
  /// Empty for the other formats.
  Metadata metadata = {};
};

/// Reads all of a safetensors file.
Archive load_safetensors(const std::filesystem::path& path, const ReadOptions& options = {});
/// Writes a safetensors file, which PyTorch opens.
void save_safetensors(const std::filesystem::path& path, const TensorMap& tensors,
                      const Metadata& metadata = {});

/// Any of the three, or what `torch.save` wrote, whatever its extension. A lone tensor has the name
/// "". It also takes an index such as `model.safetensors.index.json` with its shards, or a Hugging
/// Face model's folder.
Archive load(const std::filesystem::path& path, const ReadOptions& options = {});

/// MNIST's IDX format, gzipped or not. Its values are converted to `dtype`.
Tensor load_idx(const std::filesystem::path& path, DType dtype);

}  // namespace spool::io

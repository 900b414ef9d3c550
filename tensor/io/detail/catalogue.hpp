#pragma once

#include <functional>

#include <spool/tensor/io/detail/input.hpp>
#include <spool/tensor/io/files.hpp>

namespace spool::detail {

/// Reads one tensor of an open file. Its errors name the file.
using Reader = std::function<Tensor(Conversion)>;

/// What a file holds, before any tensor is read.
struct Catalogue {
  std::map<std::string, Reader> readers;
  io::Metadata metadata = {};

  static Catalogue of(io::TensorMap tensors);
  io::Archive read_all(const io::ReadOptions& options);
};

Catalogue open_npz(const std::filesystem::path& path);
Catalogue open_safetensors(const std::filesystem::path& path);
Catalogue open_torch(const std::filesystem::path& path);
/// A `model.safetensors.index.json` and the files that it names.
Catalogue open_shards(const std::filesystem::path& index);
/// Whatever `io::load` takes.
Catalogue open_any(const std::filesystem::path& path);

/// The file that holds a folder's weights, or lists those that do.
std::filesystem::path weights_in(const std::filesystem::path& folder);

/// What `options` ask for.
Conversion conversion_for(const io::ReadOptions& options);

}  // namespace spool::detail

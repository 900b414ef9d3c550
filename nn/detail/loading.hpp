#pragma once

#include <spool/nn/detail/fields.hpp>
#include <spool/nn/state.hpp>
#include <spool/tensor/io/detail/catalogue.hpp>

namespace spool::detail {

/// What every saved model and training run carries: the format's version, and a mark for PyTorch's
/// tools.
io::Metadata format_metadata(int version);

/// Throws if the file is from a later release.
Catalogue open_saved(const std::filesystem::path& path);

/// Of two values with one shape. NaN equals NaN here.
bool are_equal(const Tensor& a, const Tensor& b);

/// A load that has passed every check, and so can no longer fail.
struct StagedLoad {
  std::unordered_map<std::shared_ptr<Cell>, Tensor> values;
  nn::LoadReport report;

  void commit();
};

/// Reads only what the model takes. `source` starts the error message.
StagedLoad stage_load(nn::ModuleRef model, Catalogue state, const nn::LoadOptions& options,
                      const std::string& source);

}  // namespace spool::detail

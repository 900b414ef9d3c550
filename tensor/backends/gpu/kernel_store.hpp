#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace spool::detail::gpu {

/// Compiled kernels on disk, which processes may share. Whatever goes wrong there, a kernel is
/// merely not found.
class KernelStore {
 public:
  /// `SPOOL_KERNEL_CACHE`, or else a folder in the user's cache. It is empty if there is to be
  /// none.
  static std::filesystem::path users_folder();

  explicit KernelStore(std::filesystem::path folder = users_folder(),
                       std::uintmax_t most_bytes = std::uintmax_t{256} << 20)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  bool is_on() const { return !folder_.empty(); }

  /// `key` is all that the binary depends on.
  std::optional<std::string> find(std::string_view key) const;
  void keep(std::string_view key, std::string_view binary);

 private:
  std::filesystem::path path_for(std::string_view key) const;
  /// Deletes those that were used longest ago, until `bytes` remain.
  void trim_to(std::uintmax_t bytes) const;

  std::filesystem::path folder_;
  std::uintmax_t most_bytes_;
  /// What may be written before the folder is measured again.
  std::uintmax_t room_ = 0;
};

}  // namespace spool::detail::gpu

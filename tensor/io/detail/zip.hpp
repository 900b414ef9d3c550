#pragma once

#include <cstdio>
#include <map>
#include <memory>

#include <zip.h>

#include <spool/tensor/io/detail/input.hpp>

namespace spool::detail {

using Zip = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Zip open_zip(const std::filesystem::path& path, int flags);

/// An archive that is being read. Its members' claimed sizes are possible in a file of its own
/// size.
class ZipReader {
 public:
  explicit ZipReader(const std::filesystem::path& path);

  /// Without the folders.
  const std::map<std::string, zip_stat_t>& members() const { return members_; }
  /// These two throw if there is no such member.
  const zip_stat_t& member(const std::string& name) const;
  std::unique_ptr<Input> open(const std::string& name) const;

 private:
  FileInput file_;
  /// The same file, as `zip_` reads it.
  std::FILE* stream_;
  Zip zip_;
  std::map<std::string, zip_stat_t> members_;
};

}  // namespace spool::detail

#pragma once

#include <filesystem>
#include <string_view>

namespace spool::detail {

/// A new file beside `target`, which takes its place on `commit` and is otherwise removed.
class Replacement {
 public:
  explicit Replacement(const std::filesystem::path& target);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  const std::filesystem::path& path() const { return temporary_; }
  void append(std::string_view bytes) const;
  void commit() const;

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
};

}  // namespace spool::detail

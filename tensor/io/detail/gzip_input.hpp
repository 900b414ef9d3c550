#pragma once

#include <cstring>
#include <memory>

#include <zlib.h>

#include <spool/tensor/io/detail/input.hpp>

namespace spool::detail {

/// zlib also reads a file that is not compressed.
class GzipInput final : public Input {
 public:
  explicit GzipInput(const std::filesystem::path& path)
      : Input(size_of_file(path) * largest_expansion), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) fail("cannot read it: {}", std::strerror(errno));
  }

  std::size_t read_some(std::span<char> bytes) override {
    const int count = gzread(file_.get(), bytes.data(), static_cast<unsigned>(bytes.size()));
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status != Z_OK)
      fail("its gzip data is {}", status == Z_BUF_ERROR ? "cut short" : "damaged");
    return static_cast<std::size_t>(count);
  }

 private:
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
};

}  // namespace spool::detail

#pragma once

#include <cstring>
#include <filesystem>

#include <fcntl.h>
#include <unistd.h>

#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {

/// An open file. Its errors say whether it was to be read or written.
class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags)
      : verb_(flags == O_RDONLY ? "read" : "write"),
        number_(checked(open(path.c_str(), flags | O_CLOEXEC, 0666))) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int number() const { return number_; }

  /// What a system call returned, unless it failed.
  template <std::signed_integral Result>
  Result checked(Result result) const {
    if (result < 0) fail("cannot {} it: {}", verb_, std::strerror(errno));
    return result;
  }

 private:
  const char* verb_;
  int number_;
};

}  // namespace spool::detail

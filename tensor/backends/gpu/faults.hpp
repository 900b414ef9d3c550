#pragma once

#include <mutex>
#include <string>

#include <spool/tensor/detail/vocabulary.hpp>

namespace spool::detail::gpu {

class Gpu;

/// Checks values without waiting for them. The first bad one is noted on the device, and is an
/// error when the device is next waited for.
class Faults {
 public:
  /// From `low` to `high`, or else `exempt`.
  struct Allowed {
    Scalar low, high, exempt = low;
  };

  /// What goes before and after the bad value.
  struct Message {
    std::string before, after;
    DType dtype = DType::i64;

    bool operator==(const Message&) const = default;
  };

  explicit Faults(Gpu& gpu) : gpu_(gpu) {}

  void check(const Tensor& x, const Allowed& allowed, std::string before, std::string after);

  /// Waits if anything has been checked since the last report, and throws if it was bad.
  void report();

 private:
  Gpu& gpu_;
  std::mutex mutex_;
  std::vector<Message> messages_;
  /// Two i64: the number of a message, counting from 1, and the bytes of its value.
  Tensor note_;
};

}  // namespace spool::detail::gpu

#pragma once

#include <memory>

#include <spool/tensor/tensor.hpp>

namespace spool::detail {

/// Some of a block of memory that has room for more: `[..., time, width]`, growing in time.
class GrowingTensor {
 public:
  /// Undefined at first.
  const Tensor& value() const { return value_; }

  /// As `cat`, for a tensor that fits, but only `more` is copied while there is room. Whatever was
  /// handed out before keeps its values.
  void append(const Tensor& more);
  void truncate(Size length);

 private:
  struct Room;

  bool claim(Size length, Size new_length, DType dtype);

  std::shared_ptr<Room> room_;
  Tensor value_;
};

}  // namespace spool::detail

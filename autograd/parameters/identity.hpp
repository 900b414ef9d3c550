#pragma once

#include <spool/autograd/tape/entry.hpp>

namespace spool::detail {

/// What the tape knows a parameter by, whatever its value. A buffer's is empty.
class Identity {
 public:
  Identity() = default;
  Identity(Location location, const Shape& shape, DType dtype, Device device);

  /// Another one, made at the same place and frozen alike.
  Identity renewed(const Shape& shape, DType dtype, Device device) const;

  explicit operator bool() const { return static_cast<bool>(leaf_); }
  Entry* leaf() const { return entry_of(leaf_); }
  bool trainable() const { return leaf_ && !frozen; }

  /// Makes `value` the present one, and links it unless frozen.
  void put_on(Tensor& value) const;
  void note_change() { changed_at_ = next_entry_number(); }
  /// `present` or, inside a backward function, the value with which its op was recorded.
  Tensor as_seen(const Tensor& present) const;

  bool frozen = false;

 private:
  friend struct Debugger;

  Shared<Link> leaf_;
  /// The entries numbered below this saw another value.
  std::uint64_t changed_at_ = 0;
};

}  // namespace spool::detail

#pragma once

#include <bit>
#include <string_view>

#include <spool/tensor/borrow.hpp>

namespace spool::detail {

/// How a file stores its elements.
struct Encoding {
  using Kind = Foreign::Kind;

  Kind kind;
  int bytes;
  std::endian order = std::endian::little;

  static Encoding of(DType dtype);
  /// Whether there are such elements.
  bool is_known() const;
  /// The narrowest that holds its values.
  DType dtype() const;
  bool operator==(const Encoding&) const = default;
};

std::uint64_t integer_at(const char* bytes, int count, std::endian order);

/// Writes the elements in `bytes` into the contiguous `target`, which has the encoding's dtype.
void decode_into(const Tensor& target, std::string_view bytes, const Encoding& encoding);

/// The bytes of a contiguous tensor.
std::string_view bytes_of(const Tensor& packed_tensor);

}  // namespace spool::detail

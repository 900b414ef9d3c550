#include <cstring>

#include <boost/endian/conversion.hpp>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/io/detail/encoding.hpp>
#include <spool/tensor/kernels/elements.hpp>

namespace spool::detail {
namespace {

static_assert(std::endian::native == std::endian::little,
              "tensors are written to files as they lie");

using Kind = Encoding::Kind;

template <class T, class Word>
T decode(Word bits, const Encoding& encoding) {
  if constexpr (std::same_as<T, bool>) {
    return bits != 0;
  } else if constexpr (std::same_as<T, double>) {
    return std::bit_cast<double>(std::uint64_t{bits});
  } else if constexpr (std::same_as<T, float>) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  } else if constexpr (kernels::Narrow<T>) {
    return std::bit_cast<T>(static_cast<std::uint16_t>(bits));
  } else {
    if (encoding.kind == Kind::signed_integer) return static_cast<std::make_signed_t<Word>>(bits);
    if (!std::in_range<Size>(bits)) detail::fail("the unsigned value {} does not fit i64", bits);
    return static_cast<Size>(bits);
  }
}

}  // namespace

Encoding Encoding::of(DType dtype) {
  return {dtype == DType::bf16  ? Kind::brain_float
          : is_floating(dtype)  ? Kind::ieee_float
          : dtype == DType::i64 ? Kind::signed_integer
                                : Kind::boolean,
          detail::item_size(dtype)};
}

bool Encoding::is_known() const {
  if (kind == Kind::boolean) return bytes == 1;
  if (kind == Kind::brain_float) return bytes == 2;
  return bytes == 2 || bytes == 4 || bytes == 8 || (bytes == 1 && kind != Kind::ieee_float);
}

DType Encoding::dtype() const {
  if (kind == Kind::boolean) return DType::boolean;
  if (kind == Kind::signed_integer || kind == Kind::unsigned_integer) return DType::i64;
  if (kind == Kind::brain_float) return DType::bf16;
  return bytes == 8 ? DType::f64 : bytes == 4 ? DType::f32 : DType::f16;
}

std::uint64_t integer_at(const char* bytes, int count, std::endian order) {
  std::uint64_t bits = 0;
  for (int i = 0; i < count; ++i) {
    bits = bits << 8 |
           static_cast<unsigned char>(bytes[order == std::endian::big ? i : count - 1 - i]);
  }
  return bits;
}

void decode_into(const Tensor& target, std::string_view bytes, const Encoding& encoding) {
  // With the width known, and a copy of the rest, the loop is vectorised.
  const auto decode_all = [=]<class T, class Word>(T* __restrict out, Word) {
    for (std::size_t k = 0, count = bytes.size() / sizeof(Word); k < count; ++k) {
      Word word;
      std::memcpy(&word, bytes.data() + k * sizeof word, sizeof word);
      out[k] = decode<T, Word>(
          encoding.order == std::endian::big ? boost::endian::endian_reverse(word) : word,
          encoding);
    }
  };
  kernels::with_element(target.dtype(), [&]<class T>(T) {
    switch (encoding.bytes) {
      case 1: return decode_all(writable<T>(target), std::uint8_t{});
      case 2: return decode_all(writable<T>(target), std::uint16_t{});
      case 4: return decode_all(writable<T>(target), std::uint32_t{});
      default: return decode_all(writable<T>(target), std::uint64_t{});
    }
  });
}

std::string_view bytes_of(const Tensor& packed_tensor) {
  return {
      elements<char>(packed_tensor),
      static_cast<std::size_t>(packed_tensor.numel() * detail::item_size(packed_tensor.dtype()))};
}

}  // namespace spool::detail

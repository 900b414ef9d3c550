#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>

/// The elements of bf16 and f16 tensors. Both convert exactly to float, and round from it to the
/// nearest value or, at a tie, the even one. No conversion depends on how denormals are treated.
namespace spool::kernels {

/// A float that rounds to 16 bits as `value` would. If it is not exact, it gets an odd last digit,
/// so that rounding it again cannot meet a false tie.
template <class Wide>
float odd_float(Wide value) {
  const auto nearest = static_cast<float>(value);
  const auto word = std::bit_cast<std::uint32_t>(nearest);
  if (nearest == value || !std::isfinite(nearest) || word % 2 == 1) return nearest;
  return std::bit_cast<float>(std::abs(nearest) < std::abs(value) ? word + 1 : word - 1);
}

/// The upper half of a float.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (word & 0x7fffffff) > 0x7f800000;
    bits = (is_nan ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

/// IEEE 754's binary16.
struct Float16 {
  Float16() = default;
  explicit Float16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t size = word & 0x7fffffff;
    // The last digit of a float near 0.5 is worth the smallest denormal, so adding that rounds.
    const std::uint32_t denormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F) & 0x7ff;
    const std::uint32_t normal = (size - bias_gap + 0xfff + (size >> 13 & 1)) >> 13;
    const std::uint32_t magnitude = size > 0x7f800000    ? 0x7e00
                                    : size >= 0x47800000 ? 0x7c00
                                    : size < 0x38800000  ? denormal
                                                         : normal;
    bits = (word >> 16 & 0x8000) | magnitude;
  }
  explicit operator float() const { return widen<float>(std::uint32_t{bits}); }

  /// From one element's bits or a vector of them, each in a word of 32.
  template <class Floats, class Words>
  static Floats widen(Words word) {
    const Words size = (word & 0x7fff) << 13;
    const auto denormal = std::bit_cast<Words>(std::bit_cast<Floats>(size + 0x38800000) - 0x1p-14F);
    const Words magnitude = size >= 0xf800000 ? size | 0x7f800000
                            : size < 0x800000 ? denormal
                                              : size + bias_gap;
    return std::bit_cast<Floats>((word & 0x8000) << 16 | magnitude);
  }

  /// Between the biases of the two exponents, in a float's field.
  static constexpr std::uint32_t bias_gap = (127 - 15) << 23;

  std::uint16_t bits;
};

template <class T>
concept Narrow = std::same_as<T, BFloat16> || std::same_as<T, Float16>;

}  // namespace spool::kernels

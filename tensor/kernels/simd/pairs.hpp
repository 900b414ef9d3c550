#pragma once

#include <spool/tensor/kernels/simd/lanes.hpp>

/// Two bf16 numbers in the room of each float, as AVX512-BF16 multiplies them. Such a float is
/// only ever copied.
namespace spool::kernels {

using Pairs = Lanes<float>;
using PairBits = Vector<std::uint32_t, Pairs::width>;

/// Rounds both to the nearest bf16, with ties to even.
inline Pairs rounded_pairs(Lanes<float> low, Lanes<float> high) {
  const auto rounded = [](Lanes<float> x) {
    const auto bits = std::bit_cast<PairBits>(x.values);
    return isnan(x).bits ? bits | 0x40'0000 : bits + 0x7fff + (bits >> 16 & 1);
  };
  return Pairs(std::bit_cast<Pairs::Values>(rounded(low) >> 16 | (rounded(high) & 0xffff'0000)));
}

inline PairBits in_every_lane(float pair) {
  return std::bit_cast<std::uint32_t>(pair) | PairBits{};
}

/// Adds the products of the high numbers, and then of the low ones, as the instruction does.
struct EmulatedPairProducts {
  static Lanes<float> add(Lanes<float> sum, float a, Pairs b) {
    const auto number = [](PairBits bits) { return Pairs(std::bit_cast<Pairs::Values>(bits)); };
    const auto left = in_every_lane(a), right = std::bit_cast<PairBits>(b.values);
    sum = fma(number(left & 0xffff'0000), number(right & 0xffff'0000), sum);
    return fma(number(left << 16), number(right << 16), sum);
  }
};

#ifdef __AVX512VL__
inline bool has_pair_products() { return __builtin_cpu_supports("avx512bf16"); }

/// In assembly, since the compiler may not assume the instruction elsewhere.
struct NativePairProducts {
  static Lanes<float> add(Lanes<float> sum, float a, Pairs b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.values) : "v"(in_every_lane(a)), "v"(b.values));
    return sum;
  }
};
#else
inline bool has_pair_products() { return false; }
struct NativePairProducts : EmulatedPairProducts {};
#endif

}  // namespace spool::kernels

#pragma once

#include <string_view>

namespace spool::detail::gpu {

/// What every kernel starts with. Kernels are in OpenCL C, but for these words, which each driver
/// defines:
///
///   KERNEL, FUNCTION     before the definition of a kernel, and of a function that one calls
///   GLOBAL               before a pointer to the device's memory
///   LOCAL, IN_LOCAL      before an array that a group shares, and a pointer into one
///   BARRIER              waits for the whole group, and for all its writes
///   THREAD, GROUP        this thread's number in its group, and the group's number
///   from_f16, to_f16     between a float and the bits of a half, rounding to the nearest
///
/// `GROUP_SIZE` and the type `wide`, the device's widest float, come first. No literal is a double,
/// since a device may have none.
inline constexpr std::string_view prelude = R"(
FUNCTION float from_bf16(ushort bits) { return as_float((uint)bits << 16); }
FUNCTION ushort to_bf16(float x) {
  const uint word = as_uint(x);
  return (ushort)((x != x ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16);
}

// A float that is not exact gets an odd last digit, so that rounding it again cannot meet a false tie.
FUNCTION float odd_float(wide x) {
  const float nearest = (float)x;
  const uint word = as_uint(nearest);
  if (nearest == x || !isfinite(nearest) || word % 2 == 1) return nearest;
  return as_float(fabs((wide)nearest) < fabs(x) ? word + 1 : word - 1);
}
#define store_bf16(x) to_bf16(sizeof(x) > 4 ? odd_float(x) : (float)(x))
#define store_f16(x) to_f16(sizeof(x) > 4 ? odd_float(x) : (float)(x))

// Granlund and Montgomery's division of a number that is not negative, by `Launch::divisor`.
FUNCTION int int_quotient(int n, long magic, long shift) {
  const uint factor = (uint)((ulong)magic >> 32) + 1;
  return (int)(((uint)((ulong)(uint)n * factor >> 32) + (uint)n) >> (int)shift);
}
FUNCTION long long_quotient(long n, long magic, long shift) {
  return (long)((mul_hi((ulong)n, (ulong)magic + 1) + (ulong)n) >> shift);
}

FUNCTION long whole_power(long base, long exponent) {
  ulong result = 1;
  for (ulong factor = base; exponent > 0; exponent /= 2, factor *= factor)
    result *= exponent % 2 == 1 ? factor : 1;
  return (long)result;
}

// SplitMix64.
FUNCTION ulong scrambled(ulong z) {
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9UL;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebUL;
  return z ^ (z >> 31);
}
FUNCTION ulong random_bits(ulong seed, ulong position) {
  const ulong golden = 0x9e3779b97f4a7c15UL;
  return scrambled(scrambled(seed + golden) + position * golden);
}

// Hurwitz's zeta function for x > 0, by the Euler-Maclaurin formula. At s = 1 it is -digamma(x).
FUNCTION wide zeta(int s, wide x) {
  wide total = 0;
  for (; x < 15 + s; x += 1) total += pow(x, (wide)-s);
  const wide divisors[6] = {12, -720, 30240, -1209600, 47900160, (wide)-1307674368000L / 691};
  const wide power = pow(x, (wide)-s);
  wide factor = s * power / x;
  for (int k = 0; k < 6; ++k) {
    total += factor / divisors[k];
    factor *= (s + 2 * k + 1) / x * (s + 2 * k + 2) / x;
  }
  return total + power / 2 + (s == 1 ? -log(x) : pow(x, (wide)(1 - s)) / (s - 1));
}

FUNCTION wide log_gamma_derivative(int order, wide x) {
  const wide sign = order % 2 == 0 ? 1 : -1;
  wide scale = sign;
  for (int k = 2; k < order; ++k) scale *= k;
  if (x > 0) return scale * zeta(order, x);
  if (x == 0) return order % 2 == 0 ? (wide)INFINITY : 1 / -x;
  if (x == floor(x)) return order % 2 == 0 && x > -INFINITY ? INFINITY : NAN;
  // The reflection formula's cotangent is periodic, so it is taken from the same formula in (0, 1).
  return scale * (zeta(order, x - floor(x)) + sign * (zeta(order, ceil(x) - x) - zeta(order, 1 - x)));
}
)";

}  // namespace spool::detail::gpu

#pragma once

#include <string_view>
#include <utility>

// g++ 12 takes the deliberately undefined vectors in its own AVX-512 header for mistakes.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "spool runs on x86-64 and AArch64"
#endif
#pragma GCC diagnostic pop

#include <spool/tensor/shape.hpp>

#ifndef SPOOL_LANES
#error "This file works on vectors, so cmake/library.cmake must list it in spool_vector_sources"
#endif
#if __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || defined(__FAST_MATH__)
#error "spool's kernels need IEEE arithmetic: compile them with -fno-fast-math"
#endif

/// All that depends on the instruction set. The rest is written on the compiler's own vectors,
/// which it builds at any width for any processor.
namespace spool::kernels {

struct Registers {
  std::string_view name;
  Size bytes;
  Size count;
};

#ifdef __AVX512F__
inline constexpr Registers registers{"avx512", 64, 32};
#elif defined(__AVX2__)
inline constexpr Registers registers{"avx2", 32, 16};
#elif defined(__AVX__)
inline constexpr Registers registers{"avx", 32, 16};
#elif defined(__x86_64__)
inline constexpr Registers registers{"sse2", 16, 16};
#else
inline constexpr Registers registers{"neon", 16, 32};
#endif

#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool has_fma = true;
#else
inline constexpr bool has_fma = false;
#endif

/// The kernels' vectors are as wide as a register, unless the build asks for `SPOOL_LANES` floats.
inline constexpr Size vector_bytes = SPOOL_LANES == 0 ? registers.bytes : 4 * SPOOL_LANES;
static_assert(vector_bytes == 16 || vector_bytes == 32 || vector_bytes == 64);

/// How many vectors a kernel may hold at once. With a width that is not the processor's, it is the
/// count on processors of that width, so that any machine can test the tiles that those run.
inline constexpr Size vector_count = vector_bytes == registers.bytes ? registers.count
                                     : vector_bytes == 64            ? 32
                                                                     : 16;

template <class T, Size Count>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Count * sizeof(T))));
  typedef Type InMemory __attribute__((aligned(alignof(T)), may_alias));
};

template <class T, Size Count>
using Vector = VectorOf<T, Count>::Type;

template <Size Count, class T>
Vector<T, Count> load_vector(const T* from) {
  return *reinterpret_cast<const VectorOf<T, Count>::InMemory*>(from);
}

template <Size Count, class T>
void store_vector(Vector<T, Count> values, T* to) {
  *reinterpret_cast<VectorOf<T, Count>::InMemory*>(to) = values;
}

/// `Count` elements, of which element `i` is number `Source{}(i)` of `a` followed by `b`.
template <Size Count, class V, class Source>
auto shuffle_vectors(V a, V b, Source /*stateless*/) {
  return [&]<Size... I>(std::integer_sequence<Size, I...>) {
    return __builtin_shufflevector(a, b, Source{}(I)...);
  }(std::make_integer_sequence<Size, Count>{});
}

/// `Count` elements of `values`, from number `First`.
template <Size First, Size Count>
auto part_of(auto values) {
  return shuffle_vectors<Count>(values, values, [](Size i) { return First + i; });
}

template <class V>
auto concatenate(V low, V high) {
  return shuffle_vectors<2 * sizeof(V) / sizeof(low[0])>(low, high, [](Size i) { return i; });
}

/// `a * b + c`, rounded once if `has_fma`. Left to itself, a compiler fuses only when it sees fit.
template <class V>
V multiply_add(V a, V b, V c) {
  constexpr Size half = sizeof(V) / sizeof(a[0]) / 2;
  [[maybe_unused]] constexpr bool is_float = sizeof(a[0]) == 4;
  if constexpr (!has_fma) {
    return a * b + c;
  } else if constexpr (sizeof(V) > registers.bytes) {
    return concatenate(
        multiply_add(part_of<0, half>(a), part_of<0, half>(b), part_of<0, half>(c)),
        multiply_add(part_of<half, half>(a), part_of<half, half>(b), part_of<half, half>(c)));
  } else {
    // clang-format off
#ifdef __x86_64__
    if constexpr (sizeof(V) == 64 && is_float) return _mm512_fmadd_ps(a, b, c);
    else if constexpr (sizeof(V) == 64) return _mm512_fmadd_pd(a, b, c);
    else if constexpr (sizeof(V) == 32 && is_float) return _mm256_fmadd_ps(a, b, c);
    else if constexpr (sizeof(V) == 32) return _mm256_fmadd_pd(a, b, c);
    else if constexpr (is_float) return _mm_fmadd_ps(a, b, c);
    else return _mm_fmadd_pd(a, b, c);
#else
    if constexpr (is_float) return vfmaq_f32(c, a, b);
    else return vfmaq_f64(c, a, b);
#endif
    // clang-format on
  }
}

/// Whether any element is set, of a vector in which each has all of its bits set or none.
template <class V>
bool any_set(V mask) {
  constexpr Size half = sizeof(V) / sizeof(mask[0]) / 2;
  if constexpr (sizeof(V) > registers.bytes) {
    return any_set(part_of<0, half>(mask) | part_of<half, half>(mask));
  } else {
    // clang-format off
#ifdef __x86_64__
    if constexpr (sizeof(V) == 64) return _mm512_test_epi32_mask(__m512i(mask), __m512i(mask)) != 0;
    else if constexpr (sizeof(V) == 32) return _mm256_movemask_ps(__m256(mask)) != 0;
    else return _mm_movemask_ps(__m128(mask)) != 0;
#else
    return vmaxvq_u32(uint32x4_t(mask)) != 0;
#endif
    // clang-format on
  }
}

/// Each element in a word of twice its width. g++ 12 would do this in halves.
template <Size Count>
Vector<std::uint32_t, Count> zero_extended(Vector<std::uint16_t, Count> x) {
  using Words = Vector<std::uint32_t, Count>;
#ifdef __AVX512F__
  if constexpr (Count == 16) return Words(_mm512_cvtepu16_epi32(__m256i(x)));
#endif
#ifdef __AVX2__
  if constexpr (Count == 8) return Words(_mm256_cvtepu16_epi32(__m128i(x)));
#endif
  return __builtin_convertvector(x, Words);
}

/// Whether one instruction widens this many of IEEE's half floats.
template <Size Count>
inline constexpr bool converts_halves =
#ifdef __F16C__
    Count >= 8 && 4 * Count <= registers.bytes;
#else
    false;
#endif

template <Size Count>
  requires converts_halves<Count>
Vector<float, Count> floats_of_halves([[maybe_unused]] Vector<std::uint16_t, Count> x) {
#ifdef __F16C__
  // clang-format off
  if constexpr (Count == 16) return _mm512_cvtph_ps(__m256i(x));
  else return _mm256_cvtph_ps(__m128i(x));
  // clang-format on
#else
  return {};
#endif
}

/// Of exactly one register, correctly rounded. xsimd's is only an estimate on NEON.
template <class V>
V register_sqrt(V x) {
  constexpr bool is_float = sizeof(x[0]) == 4;
  // clang-format off
#ifdef __x86_64__
  if constexpr (sizeof(V) == 64 && is_float) return _mm512_sqrt_ps(x);
  else if constexpr (sizeof(V) == 64) return _mm512_sqrt_pd(x);
  else if constexpr (sizeof(V) == 32 && is_float) return _mm256_sqrt_ps(x);
  else if constexpr (sizeof(V) == 32) return _mm256_sqrt_pd(x);
  else if constexpr (is_float) return _mm_sqrt_ps(x);
  else return _mm_sqrt_pd(x);
#else
  if constexpr (is_float) return vsqrtq_f32(x);
  else return vsqrtq_f64(x);
#endif
  // clang-format on
}

}  // namespace spool::kernels

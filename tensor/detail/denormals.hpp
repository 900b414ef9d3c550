#pragma once

#include <cstdint>

namespace spool::detail {

/// While it lives, this thread's arithmetic gives zero in place of a denormal result. Some
/// processors take a hundred times longer over those, and decaying gradients are full of them.
class FlushDenormals {
 public:
  explicit FlushDenormals(bool flush = true) : outer_(active()) { set(flush); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { set(outer_); }

  static bool active() { return (control() & flush_bit) != 0; }

 private:
  static void set(bool flush) {
    if (flush != active()) set_control(control() ^ flush_bit);
  }

#ifdef __x86_64__
  static constexpr std::uint32_t flush_bit = 1U << 15;
  static std::uint32_t control() { return __builtin_ia32_stmxcsr(); }
  static void set_control(std::uint32_t word) { __builtin_ia32_ldmxcsr(word); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t flush_bit = 1U << 24;
  static std::uint64_t control() {
    std::uint64_t word = 0;
    asm volatile("mrs %0, fpcr" : "=r"(word));
    return word;
  }
  static void set_control(std::uint64_t word) { asm volatile("msr fpcr, %0" : : "r"(word)); }
#else
#error "spool runs on x86-64 and AArch64"
#endif

  bool outer_;
};

}  // namespace spool::detail

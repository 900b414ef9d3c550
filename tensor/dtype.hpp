#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string>

#include <spool/tensor/detail/override.hpp>

/// The types of elements.
namespace spool {

/// The type of a tensor's elements. `bf16` and `f16` are for storage: ops that only move elements
/// keep them, and those that compute, and all gradients, are f32.
enum class DType : std::uint8_t {
  /// `float`.
  f32,
  /// `double`.
  f64,
  /// `std::int64_t`.
  i64,
  /// `bool`.
  boolean,
  /// The range of f32, with 8 binary digits.
  bf16,
  /// IEEE half precision: 11 binary digits, up to 65504.
  f16,
};

/// Whether it is f32, f64, bf16 or f16.
constexpr bool is_floating(DType dtype) { return dtype != DType::i64 && dtype != DType::boolean; }

/// As `f32`.
std::string to_string(DType dtype);
/// Prints its name.
std::ostream& operator<<(std::ostream& stream, DType dtype);

/// The float type of new tensors on this thread: f32, unless a `DefaultDType` is alive.
DType default_dtype();

/// Changes this thread's default float type while it lives.
class DefaultDType {
 public:
  explicit DefaultDType(DType dtype);
  DefaultDType(const DefaultDType&) = delete;
  DefaultDType& operator=(const DefaultDType&) = delete;
  ~DefaultDType();

 private:
  detail::Override<DType> override_;
};

namespace detail {

template <class T>
concept Number = std::integral<T> || std::floating_point<T>;

/// The dtype that holds values of the C++ type `T`.
template <Number T>
constexpr DType dtype_of = std::same_as<T, bool>    ? DType::boolean
                           : std::integral<T>       ? DType::i64
                           : std::same_as<T, float> ? DType::f32
                                                    : DType::f64;

/// The C++ type in which a tensor stores values of type `T`.
template <Number T>
using Stored = std::conditional_t<std::same_as<T, bool> || std::same_as<T, float>, T,
                                  std::conditional_t<std::integral<T>, std::int64_t, double>>;

constexpr bool is_narrow(DType dtype) { return dtype == DType::bf16 || dtype == DType::f16; }

/// Whether floats are computed in this dtype.
constexpr bool is_wide_float(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }

/// The dtype in which to compute with values of this one.
constexpr DType widened(DType dtype) { return is_narrow(dtype) ? DType::f32 : dtype; }

constexpr int item_size(DType dtype) {
  if (dtype == DType::f32) [[likely]]
    return 4;
  switch (dtype) {
    case DType::boolean: return 1;
    case DType::bf16:
    case DType::f16: return 2;
    case DType::f32: return 4;
    case DType::f64:
    case DType::i64: return 8;
  }
  __builtin_unreachable();
}

/// The dtype that holds the values of both `a` and `b`.
constexpr DType promoted(DType a, DType b) {
  if (a == b || b == DType::boolean) return a;
  if (a == DType::boolean) return b;
  return a == DType::f64 || b == DType::f64 ? DType::f64 : DType::f32;
}

}  // namespace detail
}  // namespace spool

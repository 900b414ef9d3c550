#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string>

namespace spool {

/// The type of a tensor's elements.
enum class DType : std::uint8_t { f32, f64, i64, boolean };

constexpr bool is_floating(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }

std::string to_string(DType dtype);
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
  DType outer_;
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

constexpr int item_size(DType dtype) {
  if (dtype == DType::f32) [[likely]]
    return 4;
  return dtype == DType::boolean ? 1 : 8;
}

/// The dtype of a result that mixes `a` and `b`.
constexpr DType promoted(DType a, DType b) {
  for (const DType wider : {DType::f64, DType::f32, DType::i64}) {
    if (a == wider || b == wider) return wider;
  }
  return DType::boolean;
}

}  // namespace detail
}  // namespace spool

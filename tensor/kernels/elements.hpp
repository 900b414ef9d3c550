#pragma once

#include <algorithm>

#include <spool/tensor/detail/pool.hpp>
#include <spool/tensor/kernels/narrow.hpp>
#include <spool/tensor/layout/ownership.hpp>
#include <spool/tensor/layout/shapes.hpp>
#include <spool/tensor/layout/views.hpp>

/// The CPU's loops over elements. Those that have the name of a primitive are described with it, in
/// the `Backend` class. Kernels trust the ops to check shapes and dtypes, check only the values
/// that they alone see, and ignore the tape: their results are never tracked.
namespace spool::kernels {

using namespace detail::layout;

using detail::AroundAxes;
using detail::array_of;
using detail::AxisSet;
using detail::batch_of;
using detail::broadcast_shape;
using detail::elements;
using detail::inverse_of;
using detail::Order;
using detail::position_of;
using detail::Range;
using detail::Reducer;
using detail::Slide;
using detail::Strides;
using detail::uninitialized;
using detail::Window;
using detail::with_matrix;
using detail::writable;

/// `x`'s value as `dtype`, or in row-major order. They copy only if they must.
Tensor converted(const Tensor& x, DType dtype);
Tensor packed(const Tensor& x);

/// For a dtype that the op above should have converted.
[[noreturn]] void no_kernel_for(DType dtype);

/// Calls `body` with a zero of the C++ type of f32 or f64.
template <class Body>
[[gnu::always_inline]] inline decltype(auto) with_float(DType dtype, const Body& body) {
  if (dtype == DType::f32) return body(float{});
  if (dtype != DType::f64) no_kernel_for(dtype);
  return body(double{});
}

/// The same for bf16 or f16.
template <class Body>
decltype(auto) with_narrow(DType dtype, const Body& body) {
  if (dtype == DType::bf16) return body(BFloat16{});
  if (dtype != DType::f16) no_kernel_for(dtype);
  return body(Float16{});
}

/// The same for f32, f64 or i64.
template <class Body>
decltype(auto) with_number(DType dtype, const Body& body) {
  return dtype == DType::i64 ? body(Size{}) : with_float(dtype, body);
}

/// The same for any dtype that ops compute in.
template <class Body>
decltype(auto) with_computed(DType dtype, const Body& body) {
  return dtype == DType::boolean ? body(bool{}) : with_number(dtype, body);
}

/// The same for any dtype.
template <class Body>
decltype(auto) with_element(DType dtype, const Body& body) {
  return detail::is_narrow(dtype) ? with_narrow(dtype, body) : with_computed(dtype, body);
}

/// Uninitialised working memory from the pool.
template <class T>
class Scratch {
 public:
  explicit Scratch(Size count)
      : bytes_(count * sizeof(T)), block_(detail::pool::allocate(bytes_)) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { detail::pool::deallocate(block_, bytes_); }

  T* data() const { return reinterpret_cast<T*>(block_); }
  T& operator[](Size i) const { return data()[i]; }

 private:
  std::size_t bytes_;
  std::byte* block_;
};

/// A row shorter than this costs more to start than to run.
inline constexpr Size short_row = 16;

/// Calls `body(length)`, with a constant if that is from 1 to 4, so that a loop over it is
/// unrolled.
auto with_short_length(Size length, const auto& body) {
  switch (length) {
    case 1: return body(std::integral_constant<Size, 1>());
    case 2: return body(std::integral_constant<Size, 2>());
    case 3: return body(std::integral_constant<Size, 3>());
    case 4: return body(std::integral_constant<Size, 4>());
    default: return body(length);
  }
}

constexpr Size divide_up(Size count, Size by) { return (count + by - 1) / by; }

/// The size of the parts when `count` is cut nearly evenly into parts of at most `most`.
constexpr Size even_part(Size count, Size most) {
  return count <= most ? count : divide_up(count, divide_up(count, most));
}

/// Calls `body(first)` for groups of `size` items that cover `count`, which is no less. The last
/// group may overlap the one before it.
inline void for_each_group(Size count, Size size, const auto& body) {
  for (Size next = 0; next < count; next += size) body(std::min(next, count - size));
}

}  // namespace spool::kernels

#pragma once

#include <algorithm>

#include <spool/tensor/detail/pool.hpp>
#include <spool/tensor/tensor.hpp>

/// The loops over elements. Kernels trust the ops to check shapes and dtypes, check only the
/// values that they alone see, and ignore the tape: their results are never tracked.
namespace spool::kernels {

using detail::array_of;
using detail::converted;
using detail::elements;
using detail::packed;
using detail::Strides;
using detail::uninitialized;
using detail::writable;

/// Calls `body` with a zero of the C++ type of a float dtype.
template <class Body>
decltype(auto) with_float(DType dtype, const Body& body) {
  return dtype == DType::f32 ? body(float{}) : body(double{});
}

/// Calls `body` with a zero of the C++ type of a float or integer dtype.
template <class Body>
decltype(auto) with_number(DType dtype, const Body& body) {
  return dtype == DType::i64 ? body(Size{}) : with_float(dtype, body);
}

/// Calls `body` with a zero of the C++ type of any dtype.
template <class Body>
decltype(auto) with_element(DType dtype, const Body& body) {
  return dtype == DType::boolean ? body(bool{}) : with_number(dtype, body);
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

/// A contiguous tensor seen as `[outer, size, inner]` around a run of its axes.
struct AroundAxes {
  Size outer = 1, size = 1, inner = 1;

  AroundAxes(const Shape& shape, Size first, Size last) {
    Size axis = 0;
    for (; axis < std::min(first, shape.size()); ++axis) outer *= shape.begin()[axis];
    for (; axis <= std::min(last, shape.size() - 1); ++axis) size *= shape.begin()[axis];
    for (; axis < shape.size(); ++axis) inner *= shape.begin()[axis];
  }
  AroundAxes(const Shape& shape, Size axis) : AroundAxes(shape, axis, axis) {}
};

/// A row shorter than this costs more to start than to run.
inline constexpr Size short_row = 16;

constexpr Size divide_up(Size count, Size by) { return (count + by - 1) / by; }

/// Calls `body(first)` for groups of `size` items that cover `count`, which is no less. The last
/// group may overlap the one before it.
inline void for_each_group(Size count, Size size, const auto& body) {
  for (Size next = 0; next < count; next += size) body(std::min(next, count - size));
}

}  // namespace spool::kernels

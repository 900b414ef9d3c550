#pragma once

#include <algorithm>
#include <optional>

#include <spool/tensor/tensor.hpp>

/// New tensors, on the default device.
namespace spool {

/// Filled with 0.
Tensor zeros(const Shape& shape, DType dtype = default_dtype());
/// Filled with 1.
Tensor ones(const Shape& shape, DType dtype = default_dtype());
/// Filled with `value`.
Tensor full(const Shape& shape, double value, DType dtype = default_dtype());

/// Filled with 0, with the shape, dtype and device of `x`.
Tensor zeros_like(const Tensor& x);
/// Filled with 1, with the shape, dtype and device of `x`.
Tensor ones_like(const Tensor& x);
/// Likewise, filled with `value`.
Tensor full_like(const Tensor& x, double value);

namespace detail {
Tensor full_of_integer(const Shape& shape, Size value, DType dtype);
}

/// These two keep an integer exact, where a double would round it.
template <std::integral T>
Tensor full(const Shape& shape, T value, DType dtype = default_dtype()) {
  if (std::unsigned_integral<T> && static_cast<Size>(value) < 0)
    return full(shape, static_cast<double>(value), dtype);
  return detail::full_of_integer(shape, static_cast<Size>(value), dtype);
}
Tensor full_like(const Tensor& x, std::integral auto value) {
  const DefaultDevice beside(x.device());
  return full(x.shape(), value, x.dtype());
}

/// The identity matrix, `[size, size]`.
Tensor eye(Size size, DType dtype = default_dtype());

/// `count` evenly spaced values, with both ends included.
Tensor linspace(double first, double last, Size count, DType dtype = default_dtype());

namespace detail {
Tensor integer_range(Size start, Size stop, Size step);
Tensor float_range(double start, double stop, double step);
Tensor uninitialized_for(std::size_t count, const Shape& shape, DType dtype);
}  // namespace detail

/// `start, start + step, ...` short of `stop`. Integer arguments give i64.
template <detail::Number Start, detail::Number Stop, detail::Number Step = int>
Tensor arange(Start start, Stop stop, Step step = 1) {
  if constexpr (std::integral<Start> && std::integral<Stop> && std::integral<Step>) {
    return detail::integer_range(static_cast<Size>(start), static_cast<Size>(stop),
                                 static_cast<Size>(step));
  } else {
    return detail::float_range(static_cast<double>(start), static_cast<double>(stop),
                               static_cast<double>(step));
  }
}
Tensor arange(detail::Number auto stop) { return arange(0, stop); }

namespace detail {

/// A number, or a braced list of literals.
struct Literal {
  template <Number T>
  Literal(T value) : dtype(dtype_of<T>), real(static_cast<double>(value)) {
    if constexpr (std::integral<T>) integer = static_cast<Size>(value);
  }
  Literal(std::initializer_list<Literal> list) : is_list(true), items(list) {}

  bool is_list = false;
  DType dtype = DType::boolean;
  double real = 0;
  Size integer = 0;
  std::vector<Literal> items;
};

}  // namespace detail

/// `tensor({{1.0, 2.0}, {3.0, 4.0}})`. Integers alone give i64, and booleans alone boolean.
Tensor tensor(const detail::Literal& values, std::optional<DType> dtype = {});

/// A copy of row-major values: f32 from floats, f64 from doubles and i64 from any integers.
template <detail::Number T>
Tensor tensor(const std::vector<T>& values, const Shape& shape) {
  Tensor result = detail::uninitialized_for(values.size(), shape, detail::dtype_of<T>);
  std::copy(values.begin(), values.end(), detail::writable<detail::Stored<T>>(result));
  return detail::moved(result, default_device());
}

template <detail::Number T>
Tensor tensor(const std::vector<T>& values) {
  return tensor(values, {values.size()});
}

}  // namespace spool

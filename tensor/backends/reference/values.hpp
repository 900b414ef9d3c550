#pragma once

#include <spool/tensor/backends/reference/reference.hpp>
#include <spool/tensor/detail/xtensor_headers.hpp>
#include <spool/tensor/layout/shapes.hpp>

#if __has_include(<xtensor/views/xview.hpp>)
#include <xtensor/core/xvectorize.hpp>
#include <xtensor/generators/xbuilder.hpp>
#include <xtensor/misc/xmanipulation.hpp>
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xbuilder.hpp>
#include <xtensor/xmanipulation.hpp>
#include <xtensor/xvectorize.hpp>
#include <xtensor/xview.hpp>
#endif

/// How the reference holds a tensor: floats of any dtype as doubles, and the rest as i64.
namespace spool::detail::reference {

/// Row-major elements.
template <class T>
using Flat = xt::xtensor<T, 1>;

template <class T>
struct Held final : Storage {
  Held(Device its_device, Flat<T> all) : Storage(its_device), values(std::move(all)) {}

  Flat<T> values;
};

template <class T>
const Flat<T>& values_of(const Tensor& x) {
  return static_cast<const Held<T>&>(array_of(x).storage()).values;
}

/// Lets `write` change the values of a destination, unless it is empty. They must not need
/// rounding.
void overwrite(const Tensor& target, const auto& write) {
  if (target.numel() == 0) return;
  Storage& storage = array_of(target).storage();
  is_floating(target.dtype()) ? write(static_cast<Held<double>&>(storage).values)
                              : write(static_cast<Held<Size>&>(storage).values);
}

/// The values must be those of `dtype` already.
template <class T>
Tensor holding(Flat<T> values, const Shape& shape, DType dtype) {
  auto held = std::make_unique<Held<T>>(Device::reference(), std::move(values));
  return TensorAccess::make(make_array_over(std::move(held), nullptr, shape, dtype));
}

/// Converts them to those of `dtype`.
Tensor rounded(const Flat<long double>& values, const Shape& shape, DType dtype);
Tensor rounded(const Flat<double>& values, const Shape& shape, DType dtype);
Tensor rounded(const Flat<Size>& values, const Shape& shape, DType dtype);

/// Calls `body` with a zero of the type in which `dtype` is held.
decltype(auto) with_held(DType dtype, const auto& body) {
  return is_floating(dtype) ? body(double{}) : body(Size{});
}

template <class T>
Flat<T> blank(const Shape& shape) {
  return xt::zeros<T>({static_cast<std::size_t>(shape.numel())});
}

/// A view of `values` with a shape of any rank, or of a fixed one.
auto shaped(auto& values, const Shape& shape) {
  return xt::adapt(values.data(), values.size(), xt::no_ownership(),
                   xt::dynamic_shape<std::size_t>(shape.begin(), shape.end()));
}

auto with_sizes(auto& values, std::integral auto... sizes) {
  return xt::adapt(values.data(), values.size(), xt::no_ownership(),
                   std::array{static_cast<std::size_t>(sizes)...});
}

/// As `[outer, size, inner]` around an axis.
auto around(auto& values, const Shape& shape, Size axis) {
  const AroundAxes sizes(shape, axis);
  return with_sizes(values, sizes.outer, sizes.size, sizes.inner);
}

/// Lets `write` fill the zeros of a new tensor, unless it is empty. It must not need rounding.
Tensor written(const Shape& shape, DType dtype, const auto& write) {
  return with_held(dtype, [&]<class T>(T) {
    Flat<T> values = blank<T>(shape);
    if (values.size() > 0) write(values);
    return holding(std::move(values), shape, dtype);
  });
}

}  // namespace spool::detail::reference

#pragma once

#include <memory>

#include <spool/tensor/detail/xtensor_headers.hpp>
#include <spool/tensor/tensor.hpp>

namespace spool {
namespace detail {

using XtensorShape = xt::dynamic_shape<std::size_t>;

/// Row-major elements that the caller keeps alive, as an xtensor expression.
template <class T>
auto adapt_packed(T* data, const Shape& shape) {
  return xt::adapt<xt::layout_type::row_major>(
      std::move(data), static_cast<std::size_t>(shape.numel()), xt::no_ownership(),
      XtensorShape(shape.begin(), shape.end()));
}

}  // namespace detail

/// A read-only, row-major xtensor array over `x`'s own elements, which it keeps alive. A strided
/// view is copied first, since much of xtensor would misread it. `T` is `float`, `double`,
/// `std::int64_t` or `bool`, and must match the dtype.
template <detail::Number T>
  requires std::same_as<T, detail::Stored<T>>
auto as_xtensor(const Tensor& x) {
  if (x.dtype() != detail::dtype_of<T>) {
    throw Error("as_xtensor: asked for " + to_string(detail::dtype_of<T>) + " but the tensor is " +
                to_string(x.dtype()) + "; convert it with to(x, dtype)");
  }
  detail::has_read_elements = true;
  const auto owner = std::make_shared<Tensor>(detail::packed(x));
  using Buffer = xt::xbuffer_adaptor<const T*, xt::smart_ownership, std::shared_ptr<Tensor>>;
  return xt::xarray_adaptor<Buffer, xt::layout_type::row_major, detail::XtensorShape>(
      Buffer(detail::elements<T>(*owner), static_cast<std::size_t>(x.numel()), owner),
      detail::XtensorShape(x.shape().begin(), x.shape().end()));
}

/// Evaluates an xtensor expression into a new tensor.
template <class Expression>
Tensor from_xtensor(const xt::xexpression<Expression>& expression) {
  using T = std::remove_cv_t<typename Expression::value_type>;
  const Expression& values = expression.derived_cast();
  Shape shape;
  for (const auto size : values.shape()) shape.push_back(static_cast<Size>(size));
  Tensor result = detail::uninitialized(shape, detail::dtype_of<T>);
  auto target = detail::adapt_packed(detail::writable<detail::Stored<T>>(result), shape);
  if (result.numel() > 0) xt::noalias(target) = values;
  return result;
}

}  // namespace spool

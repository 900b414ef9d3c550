#pragma once

#include <memory>

#include <spool/tensor/borrow.hpp>
#include <spool/tensor/detail/xtensor_headers.hpp>
#include <spool/tensor/tensor.hpp>

/// To and from xtensor. `spool.hpp` leaves this header out.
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

template <class Container>
inline constexpr bool owns_rows = false;
template <class T, class Allocator, class Sizes>
inline constexpr bool
    owns_rows<xt::xarray_container<xt::uvector<T, Allocator>, xt::layout_type::row_major, Sizes>> =
        true;
template <class T, class Allocator, std::size_t Rank>
inline constexpr bool
    owns_rows<xt::xtensor_container<xt::uvector<T, Allocator>, Rank, xt::layout_type::row_major>> =
        true;

/// A container, and no reference to one, whose elements lie as a tensor's do.
template <class Container>
concept OwningArray =
    owns_rows<Container> &&
    std::same_as<typename Container::value_type, Stored<typename Container::value_type>>;

}  // namespace detail

/// A read-only, row-major xtensor array over `x`'s own elements, which it keeps alive. A strided
/// view is copied first, since much of xtensor would misread it, and so is a tensor on another
/// device. `T` is `float`, `double`, `std::int64_t` or `bool`, and must match the dtype.
template <detail::Number T>
  requires std::same_as<T, detail::Stored<T>>
auto as_xtensor(const Tensor& x) {
  detail::require_dtype("as_xtensor", x, detail::dtype_of<T>);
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
  return detail::moved(result, default_device());
}

/// Takes over the buffer of a row-major `xarray` or `xtensor` that is about to be dropped.
template <detail::OwningArray Container>
Tensor from_xtensor(Container&& container) {
  if (container.size() == 0) return from_xtensor(std::as_const(container));
  struct Kept final : detail::Storage {
    explicit Kept(Container&& given) : Storage(Device::cpu()), values(std::move(given)) {}
    Container values;
  };
  const Shape shape(std::vector<Size>(container.shape().begin(), container.shape().end()));
  auto kept = std::make_unique<Kept>(std::forward<Container>(container));
  auto* data = reinterpret_cast<std::byte*>(kept->values.data());
  constexpr DType dtype = detail::dtype_of<typename Container::value_type>;
  return detail::moved(
      detail::TensorAccess::make(detail::make_array_over(std::move(kept), data, shape, dtype)),
      default_device());
}

}  // namespace spool

#pragma once

#include <memory>
#include <ranges>

#include <spool/tensor/tensor.hpp>

/// Sharing memory with other code, without a copy.
namespace spool {
namespace detail {

/// What a tensor's elements are in C++.
template <class T>
concept Element = Number<T> && std::same_as<T, Stored<T>>;

/// An array in somebody else's memory.
struct Foreign {
  enum class Kind : std::uint8_t {
    boolean,
    signed_integer,
    unsigned_integer,
    ieee_float,
    brain_float
  };

  const void* data;
  Kind kind;
  int item_bytes;
  Shape shape;
  /// In bytes. They may be negative.
  Shape strides;
};

/// `array` as it lies if a tensor can have that form, and otherwise a copy.
Tensor borrow_foreign(const Foreign& array, std::shared_ptr<const void> owner);
/// Strides are in elements.
Tensor borrow_strided(const void* data, DType dtype, const Shape& shape, const Shape& strides,
                      std::shared_ptr<const void> owner);
Tensor borrow_rows(const void* data, std::size_t count, DType dtype, const Shape& shape,
                   std::shared_ptr<const void> owner);

/// The value of `x` on the CPU, in any layout, for `op` to read.
Tensor readable(std::string_view op, const Tensor& x);
/// The same, for code that might write to it. Whatever is owed is computed first, and a weight is
/// copied.
Tensor exportable(std::string_view op, const Tensor& x);
/// Of an exportable tensor. It shares no elements with any other.
Tensor exportable_copy(const Tensor& x);
void require_dtype(std::string_view op, const Tensor& x, DType dtype);

}  // namespace detail

/// A tensor on the CPU over row-major `float`, `double`, `std::int64_t` or `bool` elements, such as
/// those of a `std::span` or a `std::vector`. spool never writes to them, and no op's result
/// changes when they do, except for a view. They must outlive the tensor, its views, and any
/// backward pass through it; those all keep `owner` alive.
template <std::ranges::contiguous_range Range>
  requires std::ranges::borrowed_range<Range> && detail::Element<std::ranges::range_value_t<Range>>
Tensor borrow(Range&& elements, const Shape& shape, std::shared_ptr<const void> owner = {}) {
  return detail::borrow_rows(std::ranges::data(elements), std::ranges::size(elements),
                             detail::dtype_of<std::ranges::range_value_t<Range>>, shape,
                             std::move(owner));
}

/// A tensor's elements, as a contiguous range that keeps them alive.
template <detail::Element T>
class ElementSpan {
 public:
  /// As `as_span`.
  explicit ElementSpan(const Tensor& x) {
    detail::require_dtype("as_span", x, detail::dtype_of<T>);
    owner_ = detail::packed(detail::readable("as_span", x));
  }

  /// The first element.
  const T* data() const { return detail::elements<T>(owner_); }
  /// How many there are.
  std::size_t size() const { return static_cast<std::size_t>(owner_.numel()); }
  /// The same as `data()`.
  const T* begin() const { return data(); }
  /// Past the last element.
  const T* end() const { return data() + size(); }
  /// One element.
  const T& operator[](std::size_t index) const { return data()[index]; }

 private:
  Tensor owner_;
};

/// The elements of `x` in row-major order, to be read. `T` must match the dtype. They are copied
/// only if `x` is a strided view, or on another device.
template <detail::Element T>
ElementSpan<T> as_span(const Tensor& x) {
  return ElementSpan<T>(x);
}

}  // namespace spool

#pragma once

#include <initializer_list>
#include <iosfwd>
#include <span>
#include <vector>

#include <spool/tensor/detail/array.hpp>
#include <spool/tensor/error.hpp>

/// The Tensor. Ops on it are free functions.
namespace spool {

class Index;
namespace detail {
struct TensorAccess;
/// The result of what is deleted, so that a compiler's message says what to write instead.
struct use_with_slice_or_assign;
}  // namespace detail

/// An immutable array of any rank. It is cheap to copy, and safe to share between threads.
class Tensor {
 public:
  /// An undefined tensor, which stands for "none". Ops throw on it.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  /// Only a variable can be assigned to, so `x[0] = y` does not compile: see `with_slice`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  template <class Value>
  detail::use_with_slice_or_assign operator=(const Value&) const&& = delete;  // x = with_slice(...)
  [[gnu::always_inline]] ~Tensor() = default;

  /// False if it was default-constructed, or moved from.
  bool defined() const { return static_cast<bool>(array_); }
  /// Whether ops on this tensor are recorded on the tape.
  bool tracked() const { return static_cast<bool>(link_); }

  /// The sizes of its axes.
  const Shape& shape() const { return array().shape; }
  /// The type of its elements.
  DType dtype() const { return array().dtype; }
  /// Where its elements are.
  Device device() const { return array().device(); }
  /// The number of axes.
  Size rank() const { return shape().size(); }
  /// The number of elements.
  Size numel() const { return array().numel; }
  /// The size of one axis. A negative axis counts from the end.
  Size size(Size axis) const { return shape()[axis]; }

  /// The value of a tensor with one element.
  double item() const;

  /// The elements in row-major order, converted to `T`.
  template <detail::Number T>
  std::vector<T> to_vector() const {
    using Element = detail::Stored<T>;
    const Tensor packed = packed_as(detail::dtype_of<T>);
    const auto* first = reinterpret_cast<const Element*>(packed.array().data);
    return std::vector<T>(first, first + packed.numel());
  }

  /// One position on the first axis, as a view.
  Tensor operator[](Size index) const;
  /// The rows that i64 indices name, or that a boolean mask over the leading axes keeps.
  Tensor operator[](const Tensor& indices) const;
  /// NumPy's indexing over several axes: `x[{0, Slice{1, 3}, ellipsis, new_axis}]`.
  Tensor operator[](std::initializer_list<Index> indices) const;

 private:
  friend struct detail::TensorAccess;

  detail::Array& array() const {
    if (!array_) undefined();
    return *array_;
  }
  [[noreturn]] static void undefined();
  Tensor packed_as(DType dtype) const;

  detail::Shared<detail::Array> array_;
  detail::Shared<detail::Link> link_;
};

/// Prints the elements, shortened if there are many, then the dtype and shape.
std::ostream& operator<<(std::ostream& stream, const Tensor& x);

/// A list of tensors as an argument: `{a, b}`, a `std::vector` or a `std::array`.
class TensorList : public std::span<const Tensor> {
 public:
  using std::span<const Tensor>::span;
  TensorList(std::initializer_list<Tensor> list) : span(list.begin(), list.size()) {}
};

namespace detail {

struct TensorAccess {
  static Array& array(const Tensor& x) { return x.array(); }
  static Link* link(const Tensor& x) { return x.link_.get(); }
  static void set_link(Tensor& x, Shared<Link> link) { x.link_ = std::move(link); }
  static void set_value(Tensor& x, Tensor value) { x.array_ = std::move(value.array_); }
  [[gnu::always_inline]] static Tensor make(Shared<Array> array) {
    Tensor result;
    result.array_ = std::move(array);
    return result;
  }
  [[gnu::always_inline]] static Tensor value(const Tensor& x) { return make(x.array_); }
};

inline Array& array_of(const Tensor& x) { return TensorAccess::array(x); }

/// Set when this thread's user code takes elements out of a tensor, where no tape can follow them.
extern constinit thread_local bool has_read_elements;

/// `x` without its link to the tape.
[[gnu::always_inline]] inline Tensor value_of(const Tensor& x) { return TensorAccess::value(x); }

/// A new contiguous tensor on the CPU, for its maker to fill through `writable`.
inline Tensor uninitialized(const Shape& shape, DType dtype) {
  return TensorAccess::make(make_array(shape, shape.numel(), dtype));
}

[[gnu::always_inline]] inline Tensor uninitialized_like(const Array& other) {
  return TensorAccess::make(make_array(other.shape, other.numel, other.dtype));
}

template <class T>
const T* elements(const Tensor& x) {
  return reinterpret_cast<const T*>(array_of(x).data);
}

/// The elements of a tensor that is new, or that `primitives::make_writable` has seen.
template <class T>
T* writable(const Tensor& x) {
  return reinterpret_cast<T*>(array_of(x).data);
}

/// `x`'s value as `dtype`; it is copied only if the dtype differs.
Tensor converted(const Tensor& x, DType dtype);

/// `x`'s value on `device`, computed if it was pending; it is copied only if it is elsewhere.
Tensor moved(const Tensor& x, Device device);

/// Throws if `x` is batched by `vmap`. `remedy` may be left out if `op` reads elements.
void refuse_batched(std::string_view op, const Tensor& x, std::string_view remedy = {});

/// `x`'s value on the CPU in row-major order, to be read; it is copied only if it must be.
Tensor packed(const Tensor& x);

}  // namespace detail
}  // namespace spool

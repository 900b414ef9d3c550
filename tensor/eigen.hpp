#pragma once

#include <Eigen/Core>

#include <spool/tensor/borrow.hpp>

/// To and from Eigen, in either storage order. Eigen's vector types are tensors with one axis.
/// `spool.hpp` leaves this header out.
namespace spool {
namespace detail {

template <class T, int Order>
using EigenMap = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order>,
                            Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

template <class T, int Order>
class EigenView : public EigenMap<T, Order> {
 public:
  EigenView(Tensor x, Size rows, Size columns, Size down, Size across)
      : EigenMap<T, Order>(
            elements<T>(x), rows, columns,
            {Order == Eigen::RowMajor ? down : across, Order == Eigen::RowMajor ? across : down}),
        owner_(std::move(x)) {}

 private:
  Tensor owner_;
};

}  // namespace detail

/// As `borrow`, for a matrix, an array, a block or a map.
template <class Derived>
  requires detail::Element<typename Derived::Scalar> &&
           ((int{Derived::Flags} & Eigen::DirectAccessBit) != 0)
Tensor borrow(const Eigen::DenseBase<Derived>& matrix, std::shared_ptr<const void> owner = {}) {
  const Derived& m = matrix.derived();
  constexpr bool is_vector = Derived::IsVectorAtCompileTime;
  return detail::borrow_strided(
      m.data(), detail::dtype_of<typename Derived::Scalar>,
      is_vector ? Shape{m.size()} : Shape{m.rows(), m.cols()},
      is_vector ? Shape{m.innerStride()} : Shape{m.rowStride(), m.colStride()}, std::move(owner));
}

template <class Derived>
Tensor borrow(Eigen::PlainObjectBase<Derived>&&) =
    delete;  // It would be gone at once: use from_eigen.

/// Evaluates any expression into a new tensor, on the default device.
template <class Derived>
Tensor from_eigen(const Eigen::DenseBase<Derived>& expression) {
  using T = detail::Stored<typename Derived::Scalar>;
  const Size rows = expression.rows(), columns = expression.cols();
  const Tensor result = detail::uninitialized(
      Derived::IsVectorAtCompileTime ? Shape{rows * columns} : Shape{rows, columns},
      detail::dtype_of<T>);
  Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>(
      detail::writable<T>(result), rows, columns) =
      expression.derived().matrix().template cast<T>();
  return detail::moved(result, default_device());
}

/// A read-only `Eigen::Map` over the elements of a matrix, or of a vector as a column, which it
/// keeps alive. `T` must match the dtype. They are copied only if `x` is broadcast, or on another
/// device.
template <detail::Element T, int Order = Eigen::RowMajor>
auto as_eigen(const Tensor& x) {
  detail::require_dtype("as_eigen", x, detail::dtype_of<T>);
  if (x.rank() != 1 && x.rank() != 2)
    detail::throw_error("as_eigen: " + to_string(x.shape()) + " is neither a matrix nor a vector");
  Tensor value = detail::readable("as_eigen", x);
  // Eigen may take a stride of 0 for its default one.
  for (Size axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) > 1 && detail::array_of(value).strides()[axis] == 0)
      value = detail::packed(value);
  }
  const Shape strides = detail::array_of(value).strides();
  return detail::EigenView<T, Order>(value, x.size(0), x.rank() == 1 ? 1 : x.size(1),
                                     std::max<Size>(strides[0], 1), std::max<Size>(strides[-1], 1));
}

}  // namespace spool

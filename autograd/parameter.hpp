#pragma once

#include <memory>

#include <spool/autograd/initializer.hpp>
#include <spool/autograd/op_name.hpp>

/// Trainable values.
namespace spool {

namespace detail {

class Cell;
struct CellAccess;

/// What Parameters and Buffers have in common. Copies share one cell, so every member is const.
class CellHandle {
 public:
  /// False if default-constructed. That stands for an absent field, such as a bias: visitors
  /// skip it, and its value is an undefined Tensor.
  bool defined() const { return cell_ != nullptr; }
  /// Whether a size is still `nn::infer`, so that there is no value yet.
  bool pending() const;

  /// The present value. Later updates do not change the tensor that this returns.
  Tensor value() const;
  /// `value()`, so that any op takes it.
  operator Tensor() const { return value(); }

  /// Takes the value of `x`, detached, converted and moved. The shape must stay the same.
  void assign(const Tensor& x) const;
  /// Draws a first value again.
  void reset() const;

  /// The sizes of its axes, some of which may still be `nn::infer`.
  const Shape& shape() const;
  /// The type of its elements.
  DType dtype() const;
  /// Where its elements are.
  Device device() const;
  /// The number of axes.
  Size rank() const { return shape().size(); }
  /// The number of elements.
  Size numel() const;
  /// The size of one axis. A negative axis counts from the end.
  Size size(Size axis) const { return shape()[axis]; }
  /// The value, if it has one element.
  double item() const { return value().item(); }
  /// The elements in row-major order, converted to `T`.
  template <Number T>
  std::vector<T> to_vector() const {
    return value().to_vector<T>();
  }
  /// Indexes the present value, as for a Tensor.
  Tensor operator[](Size index) const { return value()[index]; }
  Tensor operator[](const Tensor& indices) const { return value()[indices]; }
  Tensor operator[](std::initializer_list<Index> indices) const { return value()[indices]; }

  /// Prints the present value.
  friend std::ostream& operator<<(std::ostream& stream, const CellHandle& handle) {
    return stream << handle.value();
  }

 protected:
  enum class Role : std::uint8_t { parameter, buffer };

  CellHandle() = default;
  CellHandle(Role role, const Tensor& value, Location location);
  CellHandle(Role role, const Shape& shape, Initializer initializer, DType dtype,
             Location location);

  Cell& cell() const;

 private:
  friend struct CellAccess;

  mutable std::shared_ptr<Cell> cell_;
  /// Where the layer that holds this handle was made. A tied cell may come from another.
  mutable Location layer_location_;
};

}  // namespace detail

/// A trainable value: a shared cell that holds a tracked tensor, and converts to it.
class Parameter : public detail::CellHandle {
 public:
  Parameter() = default;
  /// Starts as, and resets to, `value`, whose elements it shares until it is first updated.
  explicit Parameter(const Tensor& value, Location location = Location::here())
      : CellHandle(Role::parameter, value, location) {}
  /// Draws a value now and at each reset. A size may be `nn::infer`. It lives on the default
  /// device.
  Parameter(const Shape& shape, Initializer initializer, DType dtype = default_dtype(),
            Location location = Location::here())
      : CellHandle(Role::parameter, shape, std::move(initializer), dtype, location) {}
  template <class Value>
    requires(std::same_as<Value, Tensor> || detail::Number<Value>)
  detail::use_with_slice_or_assign operator=(const Value&) const = delete;  // w.assign(x)

  /// A frozen parameter's value is untracked, and optimizers pass over it.
  bool frozen() const;
};

}  // namespace spool

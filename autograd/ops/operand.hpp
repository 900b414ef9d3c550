#pragma once

#include <spool/autograd/parameter.hpp>

/// What arithmetic takes.
namespace spool {
namespace detail {
class Promoted;

template <class T>
concept Unassignable = std::same_as<T, Tensor> || std::derived_from<T, CellHandle>;
}  // namespace detail

/// An argument that may be a Tensor, a Parameter or a C++ number. A number takes the float type of
/// the tensor beside it.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(const detail::CellHandle& cell) : held_(cell.value()), tensor_(&held_) {}
  template <detail::Number T>
  Operand(T number) : number_type_(detail::dtype_of<T>), real_(static_cast<double>(number)) {
    if constexpr (std::integral<T>) integer_ = static_cast<Size>(number);
  }
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;

 private:
  friend class detail::Promoted;

  Tensor held_;
  const Tensor* tensor_ = nullptr;
  DType number_type_ = DType::boolean;
  double real_ = 0;
  Size integer_ = 0;
};

}  // namespace spool

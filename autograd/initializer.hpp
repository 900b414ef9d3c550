#pragma once

#include <functional>

#include <spool/tensor/tensor.hpp>

/// How a Parameter gets its first value.
namespace spool {

/// Draws a first value: any function of `(const Shape&, DType)`, or of the shape alone.
class Initializer : public std::function<Tensor(const Shape&, DType)> {
 public:
  using function::function;

  template <class F>
    requires(std::is_invocable_r_v<Tensor, const F&, const Shape&> &&
             !std::invocable<const F&, const Shape&, DType>)
  Initializer(F draw)
      : function([draw = std::move(draw)](const Shape& shape, DType) { return draw(shape); }) {}
};

namespace detail {

/// `nn::infer`. It is far below zero, so that a multiple or a half of it is still unknown.
inline constexpr Size unknown_size = -(Size{1} << 24);
constexpr bool is_unknown(Size size) { return size < unknown_size / 1024; }

}  // namespace detail
}  // namespace spool

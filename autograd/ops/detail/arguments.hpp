#pragma once

#include <optional>
#include <string_view>

#include <spool/autograd/ops/operand.hpp>
#include <spool/autograd/record.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

/// The checks and conversions with which ops begin.
namespace spool::detail {

/// `axis` counted from the front, among `rank` axes. A scalar has the one axis 0, or -1.
inline Size checked_axis(std::string_view op, Size axis, const Shape& shape, Size rank) {
  rank = std::max<Size>(rank, 1);
  if (axis < -rank || axis >= rank)
    fail("{}: the axis {} is outside [{}, {}) for the shape {}", op, axis, -rank, rank, shape);
  return axis < 0 ? axis + rank : axis;
}
inline Size checked_axis(std::string_view op, Size axis, const Tensor& x) {
  return checked_axis(op, axis, x.shape(), x.rank());
}

/// No axes at all means every axis.
AxisSet checked_axes(std::string_view op, const Axes& axes, const Tensor& x);

Shape checked_broadcast(std::string_view op, const Shape& a, const Shape& b);

void require_rank(std::string_view op, const Tensor& x, Size least);
void require_floating(std::string_view op, const Tensor& x);
void require_boolean(std::string_view op, const Tensor& mask);

/// Comes just before the `record` of an op whose gradient depends on a mask or on indices. Returns
/// them in a form that its backward function may keep.
[[nodiscard]] inline Tensor kept_selector(const Tensor& selector) {
  notify(&Observer::on_selector, selector);
  return primitives::lasting(selector);
}
/// Comes there for numbers, such as a position or a slope.
template <class... Numbers>
void note_numbers(Numbers... numbers) {
  if (recorder.observer != nullptr) [[unlikely]]
    (notify(&Observer::on_selector,
            DeviceOf(Device::cpu()).full({}, static_cast<double>(numbers), DType::f64)),
     ...);
}

/// Checks indices that name single elements of the non-scalar `x`, and returns the axis.
Size check_elements(std::string_view op, const Tensor& x, Size axis, const Tensor& indices);
Tensor at_least_vector(const Tensor& x);
/// The positions on one axis of `x`, in a shape that broadcasts with it.
Tensor positions_on(const Tensor& x, Size axis);

/// Of a scalar on the CPU. Anywhere else it would have to be waited for.
std::optional<double> known_value(const Tensor& x);

void check_epsilon(std::string_view op, double epsilon);

/// The float type in which to compute with all of `tensors`, undefined ones aside.
DType float_type(std::string_view op,
                 std::initializer_list<std::reference_wrapper<const Tensor>> tensors);

/// `to`, which lets an undefined tensor through.
Tensor to_if_defined(const Tensor& x, DType dtype);

/// Each gives narrow floats as f32. The second also gives integers and booleans as the default
/// float type, and the third booleans as i64.
Tensor as_computed(const Tensor& x);
Tensor as_floating(const Tensor& x);
Tensor as_number(const Tensor& x);

/// The narrowest dtype that an op computes in.
enum class AtLeast : std::uint8_t { boolean, integer, floating };

/// Two operands as tensors of one dtype, whose shapes broadcast.
class Promoted {
 public:
  [[gnu::always_inline]] Promoted(std::string_view op, const Operand& first, const Operand& second,
                                  AtLeast least)
      : a_(first.tensor_), b_(second.tensor_) {
    if (a_ == nullptr || b_ == nullptr || a_->dtype() != b_->dtype() ||
        !is_wide_float(a_->dtype())) {
      convert(first, second, least);
    }
    if (a_->shape() != b_->shape()) checked_broadcast(op, a_->shape(), b_->shape());
  }
  Promoted(const Promoted&) = delete;
  Promoted& operator=(const Promoted&) = delete;

  const Tensor& a() const { return *a_; }
  const Tensor& b() const { return *b_; }

  /// Whether the first is a small float tensor on the CPU, and the second a number, which then need
  /// not become a tensor. But whatever watches ops looks for two tensors.
  static bool is_small_and_number(const Operand& first, const Operand& second) {
    if (second.tensor_ != nullptr || first.tensor_ == nullptr) [[likely]]
      return false;
    const Array& array = array_of(*first.tensor_);
    return array.is_on_cpu() && is_wide_float(array.dtype) && fusion::is_small(array.numel) &&
           recorder.observer == nullptr;
  }

  static const Tensor& tensor_in(const Operand& operand) { return *operand.tensor_; }
  static double number_in(const Operand& operand) { return operand.real_; }

 private:
  void convert(const Operand& first, const Operand& second, AtLeast least);

  const Tensor* a_;
  const Tensor* b_;
  std::optional<std::array<Tensor, 2>> converted_;
};

}  // namespace spool::detail

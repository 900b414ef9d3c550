#include <algorithm>

#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/views.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail {

AxisSet checked_axes(std::string_view op, const Axes& axes, const Tensor& x) {
  const AxisSet all((1U << x.rank()) - 1);
  AxisSet set;
  for (const Size given : axes) {
    const Size axis = checked_axis(op, given, x);
    if (set[axis]) fail("{}: the axes {} name axis {} twice", op, axes, axis);
    set[axis] = true;
  }
  return axes.empty() ? all : set & all;
}

Shape checked_broadcast(std::string_view op, const Shape& a, const Shape& b) {
  const auto shape = broadcast_shape(a, b);
  if (!shape) fail("{}: the shapes {} and {} do not broadcast", op, a, b);
  return *shape;
}

void require_rank(std::string_view op, const Tensor& x, Size least) {
  if (x.rank() < least)
    fail("{}: needs rank {} or more, but the shape is {}", op, least, x.shape());
}

void require_floating(std::string_view op, const Tensor& x) {
  if (!is_floating(x.dtype()))
    fail("{}: needs f32 or f64, not {}; convert it with to(x, DType::f32)", op, x.dtype());
}

void require_boolean(std::string_view op, const Tensor& mask) {
  if (mask.dtype() != DType::boolean)
    fail("{}: the mask must be boolean, not {}; compare it, as in mask != 0", op, mask.dtype());
}

Size check_elements(std::string_view op, const Tensor& x, Size axis, const Tensor& indices) {
  axis = checked_axis(op, axis, x);
  bool fits = indices.rank() == x.rank();
  for (Size other = 0; fits && other < x.rank(); ++other)
    fits = other == axis || indices.size(other) <= x.size(other);
  if (!fits && indices.numel() > 0) {
    fail("{}: the indices {} need the rank of {}, and no larger sizes except on axis {}", op,
         indices.shape(), x.shape(), axis);
  }
  primitives::check_indices(op, indices, x.size(axis));
  return axis;
}

Tensor at_least_vector(const Tensor& x) { return x.rank() == 0 ? reshape(x, {1}) : x; }

Tensor positions_on(const Tensor& x, Size axis) {
  return reshape(DeviceOf(x).arange(x.size(axis)),
                 resized(std::vector<Size>(x.rank(), 1), axis, x.size(axis)));
}

std::optional<double> known_value(const Tensor& x) {
  return x.rank() == 0 && primitives::is_readable(x) ? std::optional(value_of(x).item())
                                                     : std::nullopt;
}

void check_epsilon(std::string_view op, double epsilon) {
  if (!(epsilon >= 0)) fail("{}: epsilon is {}; it must not be negative", op, epsilon);
}

DType float_type(std::string_view op,
                 std::initializer_list<std::reference_wrapper<const Tensor>> tensors) {
  DType dtype = DType::f32;
  for (const Tensor& x : tensors) {
    if (!x.defined()) continue;
    require_floating(op, x);
    dtype = promoted(dtype, x.dtype());
  }
  return dtype;
}

Tensor to_if_defined(const Tensor& x, DType dtype) { return x.defined() ? to(x, dtype) : x; }

Tensor as_computed(const Tensor& x) { return to(x, widened(x.dtype())); }

Tensor as_floating(const Tensor& x) {
  return is_floating(x.dtype()) ? as_computed(x) : to(x, default_dtype());
}

Tensor as_number(const Tensor& x) {
  return x.dtype() == DType::boolean ? to(x, DType::i64) : as_computed(x);
}

void Promoted::convert(const Operand& first, const Operand& second, AtLeast least) {
  DType dtype = least == AtLeast::boolean ? DType::boolean : DType::i64;
  bool needs_float = least == AtLeast::floating;
  for (const Operand* operand : {&first, &second}) {
    if (operand->tensor_ == nullptr && is_floating(operand->number_type_)) {
      needs_float = true;
    } else {
      dtype = promoted(
          dtype, operand->tensor_ == nullptr ? operand->number_type_ : operand->tensor_->dtype());
    }
  }
  if (needs_float && !is_floating(dtype)) dtype = default_dtype();
  dtype = widened(dtype);

  const Tensor* given = first.tensor_ != nullptr ? first.tensor_ : second.tensor_;
  const DeviceOf same_device(given != nullptr ? given->device() : Device::cpu());
  const auto as_tensor = [&](const Operand& operand) {
    if (operand.tensor_ != nullptr) return to(*operand.tensor_, dtype);
    return same_device.full({}, dtype == DType::i64 ? Scalar(operand.integer_) : operand.real_,
                            dtype);
  };
  const auto& [a, b] = converted_.emplace(std::array{as_tensor(first), as_tensor(second)});
  a_ = &a;
  b_ = &b;
}

}  // namespace spool::detail

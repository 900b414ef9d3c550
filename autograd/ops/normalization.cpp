#include <algorithm>
#include <cmath>
#include <limits>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/reduced.hpp>
#include <spool/autograd/record.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool {

using detail::check_epsilon;
using detail::fail;

namespace {

Tensor row_sum(const Tensor& x) { return sum(x, -1, {.keepdim = true}); }
Tensor row_mean(const Tensor& x) { return mean(x, -1, {.keepdim = true}); }

Tensor along_axis(std::string_view op, const Tensor& x, Size axis, const auto& along_last) {
  axis = detail::checked_axis(op, axis, x);
  return transpose(along_last(transpose(detail::as_floating(x), axis, -1)), axis, -1);
}

/// For the backward of `normalize`: its scale, as an op of its input. The derivative needs only the
/// result `y`, so the input's value is never kept.
Tensor recorded_scale(const Tensor& scale, const Tensor& y) {
  const Tensor x = detail::InputOnTape(0).without_value();
  return record("normalize", scale, wrt(x, [y](const Tensor& ds, const Tensor& s) {
                  return -ds * square(s) / (y.rank() == 0 ? 1 : y.size(-1)) * y;
                }));
}

/// `x` with its trailing axes, which must have `shape`, merged.
Tensor trailing_rows(std::string_view op, const Tensor& x, const Shape& shape) {
  if (shape.empty() || shape.size() > x.rank() ||
      !std::equal(shape.begin(), shape.end(), x.shape().end() - shape.size())) {
    fail("{}: the input {} does not end with the shape {}", op, x.shape(), shape);
  }
  return flatten(detail::as_floating(x), -shape.size());
}

/// `weight` and `bias` are given as `shape`, and applied as `layout`.
Tensor scaled_and_shifted(std::string_view op, Tensor x, const Tensor& weight, const Tensor& bias,
                          const Shape& shape, const Shape& layout) {
  for (const Tensor* given : {&weight, &bias}) {
    if (given->defined() && given->shape() != shape)
      fail("{}: the weight and bias must be {}, not {}", op, shape, given->shape());
  }
  if (weight.defined() && bias.defined()) {
    const DType dtype = detail::float_type(op, {x, weight, bias});
    const Tensor scale = reshape(to(weight, dtype), layout),
                 shift = reshape(to(bias, dtype), layout);
    x = to(x, dtype);
    return detail::record_pointwise(
        "scale_and_shift", primitives::scaled_and_added(x, scale, shift),
        wrt(x, [scale](const Tensor& dy) { return dy * scale; }),
        wrt(scale, [x](const Tensor& dy) { return dy * x; }), wrt(shift, detail::pass_on));
  }
  if (weight.defined()) x *= reshape(weight, layout);
  return bias.defined() ? x + reshape(bias, layout) : x;
}

}  // namespace

Tensor softmax(const Tensor& x, Size axis) {
  return along_axis("softmax", x, axis, [](const Tensor& rows) {
    return record("softmax", primitives::softmax_rows(rows),
                  wrt(
                      rows,
                      [](const Tensor& dy, const Tensor& y) {
                        return detail::creates_graph() ? y * (dy - row_sum(dy * y))
                                                       : primitives::softmax_rows_backward(dy, y);
                      },
                      detail::self_adjoint));
  });
}

Tensor log_softmax(const Tensor& x, Size axis) {
  return along_axis("log_softmax", x, axis, [](const Tensor& rows) {
    return record(
        "log_softmax", primitives::log_softmax_rows(rows),
        wrt(
            rows, [](const Tensor& dy, const Tensor& y) { return dy - exp(y) * row_sum(dy); },
            [](const Tensor& dx, const Tensor& y) { return dx - row_sum(exp(y) * dx); }));
  });
}

Tensor normalize(const Tensor& x, double epsilon) {
  check_epsilon("normalize", epsilon);
  detail::require_floating("normalize", x);
  detail::Normalized result = primitives::normalize_rows(detail::as_computed(x), epsilon);
  auto backward = [scale = std::move(result.scale)](const Tensor& dy, const Tensor& y) {
    if (!detail::creates_graph()) return primitives::normalize_rows_backward(dy, y, scale);
    return (dy - row_mean(dy) - y * row_mean(dy * y)) * recorded_scale(scale, y);
  };
  return record("normalize", std::move(result.value),
                wrt(x, std::move(backward), detail::self_adjoint));
}

Tensor layer_norm(const Tensor& x, const Shape& shape, const Tensor& weight, const Tensor& bias,
                  double epsilon) {
  const Tensor normal =
      reshape(normalize(trailing_rows("layer_norm", x, shape), epsilon), x.shape());
  return scaled_and_shifted("layer_norm", normal, weight, bias, shape, shape);
}

Tensor rms_norm(const Tensor& x, const Shape& shape, const Tensor& weight,
                std::optional<double> epsilon) {
  const Tensor rows = trailing_rows("rms_norm", x, shape);
  const double floor =
      epsilon.value_or(rows.dtype() == DType::f32 ? std::numeric_limits<float>::epsilon()
                                                  : std::numeric_limits<double>::epsilon());
  check_epsilon("rms_norm", floor);
  const Tensor size = detail::root_of_squares("rms_norm", rows, -1, true,
                                              static_cast<double>(rows.size(-1)), floor);
  return scaled_and_shifted("rms_norm", reshape(rows / size, x.shape()), weight, {}, shape, shape);
}

Tensor group_norm(const Tensor& x, Size groups, const Tensor& weight, const Tensor& bias,
                  double epsilon) {
  if (x.rank() < 2 || groups <= 0 || x.size(1) % groups != 0) {
    fail("group_norm: the input {} is not [batch, channels, ...] with channels for {} equal groups",
         x.shape(), groups);
  }
  const Tensor rows =
      reshape(x, {x.size(0), groups, detail::AroundAxes(x.shape(), 0).inner / groups});
  Shape layout{x.size(1)};
  while (layout.size() < x.rank() - 1) layout.push_back(1);
  return scaled_and_shifted("group_norm", reshape(normalize(rows, epsilon), x.shape()), weight,
                            bias, {x.size(1)}, layout);
}

}  // namespace spool

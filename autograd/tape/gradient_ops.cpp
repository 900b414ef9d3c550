#include <spool/autograd/record.hpp>
#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {
Tensor as_argument(const Tensor& x) { return record_pointwise("argument", x, wrt(x, pass_on)); }

Tensor on_tape(const Tensor& x) {
  TangentLevel::resume_taping();
  const Setting<bool> taping(recorder.tapes_tangents, true);
  return x.tracked() ? as_argument(x) : x;
}

Tensor as_dtype(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  Tensor value = fusion::converted(x, dtype);
  notify(&Observer::on_remark, Remark::conversion);
  return record_pointwise("to", std::move(value), wrt(x, pass_on));
}

Tensor on_device(const Tensor& x, Device device) {
  if (x.device() == device) return x;
  notify(&Observer::on_remark, Remark::conversion);
  Tensor y = x;
  Recording recording("to", y, InputsOf<1>(std::array{&x}),
                      closure_bytes<std::decay_t<decltype(pass_on)>, SelfAdjoint>, false);
  recording.add(x, pass_on, self_adjoint);
  // A recording keeps a value with its inputs, so this one moves afterwards.
  TensorAccess::set_value(y, moved(y, device));
  if (y.tracked()) entry_of(y)->device = device;
  recording.finish(y);
  return y;
}

Tensor broadcast(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return record_pointwise("broadcast_to", primitives::expanded(x, shape), wrt(x, pass_on));
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  return record("sum_to", primitives::summed_to(x, shape),
                wrt(
                    x, [old = x.shape()](const Tensor& dy) { return broadcast(dy, old); },
                    [](const Tensor& dx) { return sum_to(dx, result_shape()); }));
}

Tensor rows_of(const Tensor& x, const Tensor& rows) {
  return record(
      "index_select", primitives::take(x, 0, rows),
      wrt(
          x, [rows, shape = x.shape()](const Tensor& dy) { return in_rows(dy, rows, shape); },
          [rows](const Tensor& dx) { return rows_of(dx, rows); }));
}

Tensor in_rows(const Tensor& values, const Tensor& rows, const Shape& shape) {
  Tensor result = DeviceOf(values).zeros(shape, values.dtype());
  primitives::add_at(result, 0, rows, values);
  return record("index_add", std::move(result),
                wrt(values, [rows](const Tensor& dy) { return rows_of(dy, rows); }));
}

Tensor sum_of(const Tensor& a, const Tensor& b) {
  return record_pointwise("add", primitives::added(a, b), wrt(a, pass_on), wrt(b, pass_on));
}

Tensor product_of(const Tensor& a, const Tensor& b) {
  return record_pointwise("mul", primitives::multiplied(a, b),
                          wrt(a, [b](const Tensor& dy) { return product_of(dy, b); }),
                          wrt(b, [a](const Tensor& dy) { return product_of(dy, a); }));
}

Tensor scaled(const Tensor& x, double factor) {
  return record_pointwise("mul", primitives::multiplied(x, factor),
                          wrt(x, [factor](const Tensor& dy) { return scaled(dy, factor); }));
}

}  // namespace spool::detail

#include <spool/autograd/record.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {
namespace {

Tensor record_conversion(Tensor value, const Tensor& x) {
  notify(&Observer::on_remark, Remark::conversion);
  return record("to", std::move(value), wrt(x, pass_on));
}

}  // namespace

Tensor as_dtype(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : record_conversion(fusion::converted(x, dtype), x);
}

Tensor on_device(const Tensor& x, Device device) {
  if (x.device() == device) return x;
  // `record` keeps a value with its inputs, so this one moves afterwards.
  const Tensor y = record_conversion(x, x);
  if (!y.tracked()) return moved(y, device);
  entry_of(y)->device = device;
  return linked(moved(y, device), *entry_of(y));
}

Tensor broadcast(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return record("broadcast_to", primitives::expanded(x, shape), wrt(x, pass_on));
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  return record("sum_to", primitives::summed_to(x, shape),
                wrt(x, [old = x.shape()](const Tensor& dy) { return broadcast(dy, old); }));
}

Tensor rows_of(const Tensor& x, const Tensor& rows) {
  return record(
      "index_select", primitives::take(x, 0, rows),
      wrt(x, [rows, shape = x.shape()](const Tensor& dy) { return in_rows(dy, rows, shape); }));
}

Tensor in_rows(const Tensor& values, const Tensor& rows, const Shape& shape) {
  Tensor result = DeviceOf(values).zeros(shape, values.dtype());
  primitives::add_at(result, 0, rows, values);
  return record("index_add", std::move(result),
                wrt(values, [rows](const Tensor& dy) { return rows_of(dy, rows); }));
}

Tensor sum_of(const Tensor& a, const Tensor& b) {
  return record("add", primitives::added(a, b), wrt(a, pass_on), wrt(b, pass_on));
}

Tensor scaled(const Tensor& x, double factor) {
  return record("mul", primitives::multiplied(x, factor),
                wrt(x, [factor](const Tensor& dy) { return scaled(dy, factor); }));
}

}  // namespace spool::detail

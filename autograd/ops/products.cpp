#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/detail/deferred_gradients.hpp>
#include <spool/autograd/ops/products.hpp>
#include <spool/autograd/ops/reductions.hpp>
#include <spool/autograd/ops/views.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool {

using detail::fail;
using detail::MatrixGradient;
using detail::ProductGradient;
using detail::WeightLayout;

namespace {

/// `[..., in]` times `[in, out]`.
Tensor times_matrix(const Tensor& x, const Tensor& matrix) {
  return record("matmul", primitives::weight_product(x, matrix, WeightLayout::in_by_out, {}),
                wrt(
                    x, [matrix = matrix](const Tensor& dy) { return linear(dy, matrix); },
                    [matrix](const Tensor& dx) { return times_matrix(dx, matrix); }),
                wrt(
                    matrix, [x = x](const Tensor& dy) { return ProductGradient{x, dy}; },
                    [x](const Tensor& dm) { return matmul(x, dm); }));
}

Shape leading_axes_of(const Tensor& a, const Tensor& b) {
  const auto batch = detail::broadcast_shape(detail::batch_of(a), detail::batch_of(b));
  if (!batch) fail("matmul: {} x {}: the leading axes do not broadcast", a.shape(), b.shape());
  return *batch;
}

/// `[..., m, k]` times `[..., k, n]`. Other devices add up outer products, a few at a time.
Tensor integer_product(const Tensor& a, const Tensor& b, const Shape& batch) {
  const Device device = primitives::Operands(a, b).device();
  if (device == Device::cpu()) return primitives::batched_product(a, b, batch);
  const detail::Setting<detail::Observer*> unobserved(detail::recorder.observer, nullptr);
  const Shape shape = detail::with_matrix(batch, a.size(-2), b.size(-1));
  const Size step = std::max<Size>((Size{1} << 22) / std::max<Size>(shape.numel(), 1), 1);
  Tensor total = detail::DeviceOf(device).zeros(shape, DType::i64);
  for (Size k = 0; k < a.size(-1); k += step)
    total += sum(
        unsqueeze(slice(a, -1, k, k + step), -1) * unsqueeze(slice(b, -2, k, k + step), -3), -2);
  return total;
}

/// Whether `bias` is one row of `width` for all the rows of `x`, or one for each.
bool is_for_each_row(const Tensor& bias, const Tensor& x, Size width) {
  const Shape &own = bias.shape(), &rows = x.shape();
  return !own.empty() && own[-1] == width &&
         (own.size() == 1 || std::equal(own.begin(), own.end() - 1, rows.begin(), rows.end() - 1));
}

/// Whether a product in `dtype` reads this weight where it lies.
bool is_read_as(const Tensor& weight, DType dtype) {
  return detail::widened(weight.dtype()) == dtype;
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0)
    fail("matmul: {} x {}: a scalar has no axis to multiply along; use *", a.shape(), b.shape());
  if (const Size inner = b.size(b.rank() == 1 ? 0 : -2); a.size(-1) != inner) {
    fail("matmul: {} x {}: inner sizes {} and {} differ", a.shape(), b.shape(), a.size(-1), inner);
  }
  if (a.dtype() == DType::i64 && b.dtype() == DType::i64) {
    if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
    if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
    return record("matmul", integer_product(a, b, leading_axes_of(a, b)));
  }
  const DType dtype = detail::float_type("matmul", {a, b});
  if (a.rank() == 2 && b.rank() == 1) return linear(b, a);
  if (a.dtype() != dtype) return matmul(to(a, dtype), b);
  if (b.rank() == 2 ? !is_read_as(b, dtype) : b.dtype() != dtype) return matmul(a, to(b, dtype));
  if (b.rank() == 1) return squeeze(times_matrix(a, unsqueeze(b, 1)), -1);
  if (b.rank() == 2) return times_matrix(a, b);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);

  return record("matmul", primitives::batched_product(a, b, leading_axes_of(a, b)),
                wrt(
                    a, [b](const Tensor& dy) { return MatrixGradient{dy, transpose(b)}; },
                    [b](const Tensor& da) { return matmul(da, b); }),
                wrt(
                    b, [a](const Tensor& dy) { return MatrixGradient{transpose(a), dy}; },
                    [a](const Tensor& db) { return matmul(a, db); }));
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (x.rank() == 0 || weight.rank() != 2 || x.size(-1) != weight.size(1)) {
    fail("linear: the input {} and the weight {} are not [..., in] and [out, in]", x.shape(),
         weight.shape());
  }
  const DType dtype = detail::float_type("linear", {x, weight, bias});
  if (!is_read_as(weight, dtype)) return linear(x, to(weight, dtype), bias);
  if (x.dtype() != dtype || (bias.defined() && bias.dtype() != dtype))
    return linear(to(x, dtype), weight, detail::to_if_defined(bias, dtype));
  if (bias.defined() && !is_for_each_row(bias, x, weight.size(0))) {
    const Tensor product = linear(x, weight);
    if (!detail::broadcasts_to(bias.shape(), product.shape())) {
      fail("linear: the bias {} does not broadcast to the result {}", bias.shape(),
           product.shape());
    }
    return product + bias;
  }
  return record("linear", primitives::weight_product(x, weight, WeightLayout::out_by_in, bias),
                wrt(
                    x, [weight = weight](const Tensor& dy) { return times_matrix(dy, weight); },
                    [weight](const Tensor& dx) { return linear(dx, weight); }),
                wrt(
                    weight, [x = x](const Tensor& dy) { return ProductGradient{dy, x}; },
                    [x](const Tensor& dw) { return linear(x, dw); }),
                wrt(bias, detail::pass_on, detail::self_adjoint));
}

Tensor outer(const Tensor& a, const Tensor& b) {
  if (a.rank() != 1 || b.rank() != 1)
    fail("outer: needs two vectors, not {} and {}", a.shape(), b.shape());
  return unsqueeze(a, 1) * b;
}

}  // namespace spool

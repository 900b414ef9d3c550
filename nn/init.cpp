#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/parameters/cell.hpp>
#include <spool/nn/init.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/random.hpp>

namespace spool::nn {

namespace {
constinit thread_local detail::Override<bool>* latest_skipping = nullptr;
}

SkipInitializers::SkipInitializers()
    : override_(detail::skips_initializers, latest_skipping, true) {}

SkipInitializers::~SkipInitializers() = default;

}  // namespace spool::nn

namespace spool::nn::init {
namespace {

double fan_in(const Shape& shape) {
  return static_cast<double>(std::max<Size>(detail::fan_in(shape), 1));
}

double fan_out(Shape shape) {
  if (shape.size() >= 2) std::swap(shape[0], shape[1]);
  return fan_in(shape);
}

Tensor symmetric_uniform(const Shape& shape, DType dtype, double bound) {
  return uniform(-bound, bound)(shape, dtype);
}

}  // namespace

Initializer constant(double value) {
  return [=](const Shape& shape, DType dtype) { return full(shape, value, dtype); };
}

Initializer uniform(double low, double high) {
  if (!(low <= high)) detail::fail("init::uniform: the range [{}, {}) is empty", low, high);
  return [=](const Shape& shape, DType dtype) {
    detail::require_floating("init::uniform", dtype);
    return detail::uniform_between(low, high, shape, dtype);
  };
}

Initializer normal(double mean, double deviation) {
  if (!(deviation >= 0))
    detail::fail("init::normal: the deviation is {}; it must not be negative", deviation);
  return [=](const Shape& shape, DType dtype) {
    detail::require_floating("init::normal", dtype);
    return detail::normal_around(mean, deviation, shape, dtype);
  };
}

Tensor fan_in_uniform(const Shape& shape, DType dtype) {
  return symmetric_uniform(shape, dtype, 1 / std::sqrt(fan_in(shape)));
}

Tensor xavier_uniform(const Shape& shape, DType dtype) {
  return symmetric_uniform(shape, dtype, std::sqrt(6 / (fan_in(shape) + fan_out(shape))));
}

Tensor he_normal(const Shape& shape, DType dtype) {
  return normal(0, std::sqrt(2 / fan_in(shape)))(shape, dtype);
}

Tensor orthogonal(const Shape& shape, DType dtype) {
  if (shape.size() < 2)
    detail::fail("init::orthogonal: needs rank 2 or more, not the shape {}", shape);
  const Size rows = shape[0], columns = detail::fan_in(shape);
  const auto [q, r] = linalg::qr(randn({std::max(rows, columns), std::min(rows, columns)}, dtype));
  // With LAPACK's signs, some orthogonal matrices would be likelier than others.
  const Tensor tall = where(diagonal(r) < 0, -q, q);
  return reshape(rows < columns ? transpose(tall) : tall, shape);
}

}  // namespace spool::nn::init

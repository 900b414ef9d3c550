#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/autograd/ops/views.hpp>
#include <spool/nn/detail/fields.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::nn {

Tensor Sequential::operator()(const Tensor& x) const {
  Tensor y = x;
  detail::RunningLayer running(*this, {});
  for (const Layer& layer : layers) {
    ++running.position;
    y = layer(y);
  }
  return y;
}

Tensor Residual::operator()(const Tensor& x) const {
  const detail::RunningLayer running(*this, detail::LayerAccess::location(body));
  const Tensor y = body(x);
  if (y.shape() != x.shape())
    detail::fail("Residual: the input is {}, but the body turns it into {}", x.shape(), y.shape());
  return x + y;
}

Tensor Flatten::operator()(const Tensor& x) const {
  const detail::RunningLayer running(*this, location_);
  return flatten(x, first, last);
}

}  // namespace spool::nn

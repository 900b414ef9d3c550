#include <spool/autograd/ops/detail/formula.hpp>
#include <spool/tensor/primitives/map.hpp>

namespace spool {
namespace {

Tensor gamma_family(const OpName& op, int order, const Tensor& input) {
  const Tensor x = detail::as_floating(input);
  return detail::record_pointwise(
      op, primitives::map([order](auto value) { return log_gamma_derivative(order, value); }, x),
      wrt(x, [x, order](const Tensor& dy) { return dy * polygamma(order, x); }));
}

}  // namespace

Tensor lgamma(const Tensor& x) { return gamma_family("lgamma", 0, x); }

Tensor digamma(const Tensor& x) { return gamma_family("digamma", 1, x); }

Tensor polygamma(int order, const Tensor& x) {
  if (order < 0 || order > 100) detail::fail("polygamma: the order {} is outside [0, 100]", order);
  return gamma_family("polygamma", order + 1, x);
}

}  // namespace spool

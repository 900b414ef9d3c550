#include <cmath>

#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/polygamma.hpp>

#include <spool/autograd/ops/detail/formula.hpp>

namespace spool {
namespace {

namespace policies = boost::math::policies;

/// Poles and overflows give NaN and infinities, as they do in every other op.
using Quiet = policies::policy<
    policies::domain_error<policies::ignore_error>, policies::pole_error<policies::ignore_error>,
    policies::overflow_error<policies::ignore_error>,
    policies::evaluation_error<policies::ignore_error>,
    policies::rounding_error<policies::ignore_error>, policies::promote_double<false>>;

/// The derivative of `lgamma` of that order.
double log_gamma_derivative(int order, double x) {
  int sign = 0;
  if (order == 0) return lgamma_r(x, &sign);  // std::lgamma writes to a global
  if (!std::isfinite(x)) return x > 0 ? (order == 1 ? x : 0) : std::nan("");
  if (x == 0) return order % 2 == 0 ? HUGE_VAL : std::copysign(HUGE_VAL, -x);
  if (x < 0 && x == std::floor(x)) return order % 2 == 0 ? HUGE_VAL : std::nan("");
  return order == 1 ? boost::math::digamma(x, Quiet())
                    : boost::math::polygamma(order - 1, x, Quiet());
}

Tensor gamma_family(const OpName& op, int order, const Tensor& input) {
  const Tensor x = detail::as_floating(input);
  const auto function = [order](double value) { return log_gamma_derivative(order, value); };
  return record(op, kernels::map([&](auto lanes) { return each_lane(function, lanes); }, x),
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

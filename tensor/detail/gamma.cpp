#include <cmath>
#include <numbers>

#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/polygamma.hpp>

#include <spool/tensor/detail/gamma.hpp>

namespace spool::detail {

namespace policies = boost::math::policies;

using Quiet = policies::policy<
    policies::domain_error<policies::ignore_error>, policies::pole_error<policies::ignore_error>,
    policies::overflow_error<policies::ignore_error>,
    policies::evaluation_error<policies::ignore_error>,
    policies::rounding_error<policies::ignore_error>, policies::promote_double<false>>;

double log_gamma_derivative(int order, double x) {
  int sign = 0;
  if (order == 0) return lgamma_r(x, &sign);  // std::lgamma writes to a global
  if (!std::isfinite(x)) return x > 0 ? (order == 1 ? x : 0) : std::nan("");
  if (x == 0) return order % 2 == 0 ? HUGE_VAL : std::copysign(HUGE_VAL, -x);
  if (x < 0 && x == std::floor(x)) return order % 2 == 0 ? HUGE_VAL : std::nan("");
  // Boost reflects a negative argument to `1 - x` first, which may round it onto a pole.
  if (order == 1 && x < 0)
    return boost::math::digamma(1 - x, Quiet()) -
           std::numbers::pi / std::tan(std::numbers::pi * (x - std::round(x)));
  return order == 1 ? boost::math::digamma(x, Quiet())
                    : boost::math::polygamma(order - 1, x, Quiet());
}

}  // namespace spool::detail

#include <cmath>
#include <ostream>
#include <tuple>

#include <spool/tensor/allclose.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/layout/shapes.hpp>

namespace spool {

namespace {

/// A long double holds any i64.
std::vector<long double> exact_values(const Tensor& x) {
  if (x.dtype() != DType::i64) return x.to_vector<long double>();
  const auto integers = x.to_vector<Size>();
  return {integers.begin(), integers.end()};
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Verdict& verdict) {
  return stream << verdict.report << '\n';
}

Verdict allclose(const Tensor& actual, const Tensor& expected, const AllcloseOptions& options) {
  if (actual.shape() != expected.shape()) {
    return {false, fmt::format("allclose failed: the shape is {}, expected {}", actual.shape(),
                               expected.shape())};
  }
  const auto got = exact_values(actual), wanted = exact_values(expected);
  Size differing = 0, worst = 0;
  long double worst_excess = 0;
  for (Size i = 0; i < std::ssize(got); ++i) {
    if (got[i] == wanted[i] || (options.equal_nan && std::isnan(got[i]) && std::isnan(wanted[i])))
      continue;
    long double excess =
        std::abs(got[i] - wanted[i]) - (options.atol + options.rtol * std::abs(wanted[i]));
    if (std::isnan(excess)) excess = std::numeric_limits<long double>::infinity();
    differing += excess > 0 ? 1 : 0;
    if (excess > worst_excess) std::tie(worst, worst_excess) = std::pair(i, excess);
  }
  if (differing == 0) return {true, fmt::format("allclose passed: {} elements", got.size())};
  return {false,
          fmt::format("allclose failed: {} of {} elements differ (rtol {}, atol {})\n"
                      "  worst at {}: {:.9g}, expected {:.9g}",
                      differing, got.size(), options.rtol, options.atol,
                      detail::position_of(worst, actual.shape()), got[worst], wanted[worst])};
}

}  // namespace spool

// xtensor's algorithms on spool's views, under a column-major default layout.

// A user may well include xtensor first.
#include <xtensor-blas/xlinalg.hpp>
#if __has_include(<xtensor/misc/xsort.hpp>)
#include <xtensor/misc/xsort.hpp>
#else
#include <xtensor/xsort.hpp>
#endif

#include <spool/autograd/xtensor.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_CASE(xtensor_reads_the_right_elements_of_any_view) {
  const Tensor table = reshape(square(arange(24.0)), {4, 6}) - 50 * arange(6);
  for (const Tensor& x :
       {broadcast_to(slice(table[1], 0, 2), {4, 4}), transpose(slice(table, 1, 2)),
        slice(table, 1, 1, 5), reshape(slice(flatten(table), 0, 8), {4, 4})}) {
    const auto a = as_xtensor<float>(x);
    BOOST_TEST(same(from_xtensor(a), x));
    BOOST_TEST(a.flat(1) == flatten(x)[1].item());
    BOOST_TEST(close(from_xtensor(xt::linalg::dot(a, a)), matmul(x, x)));
    BOOST_TEST(same(from_xtensor(xt::sum(a, {0}, xt::evaluation_strategy::immediate)), sum(x, 0)));
    BOOST_TEST(same(from_xtensor(xt::sort(a, 1)), sort(x, 1).values));
    BOOST_TEST(same(from_xtensor(xt::argmax(a, 1)), argmax(x, 1)));
    BOOST_TEST(close(from_xtensor(xt::variance(a, {1})), var(x, 1, {.correction = 0})));
    BOOST_TEST(same(map_xtensor([](const auto& b) { return xt::view(b, 1); }, x), x[1]));
  }
}

BOOST_AUTO_TEST_CASE(blas_takes_a_single_row_or_column) {
  const Tensor row = reshape(arange(3.0), {1, 3}), column = transpose(row);
  const auto a = as_xtensor<float>(row), b = as_xtensor<float>(column);
  BOOST_TEST(same(from_xtensor(xt::linalg::dot(a, b)), tensor({{5.0}})));
  BOOST_TEST(same(from_xtensor(xt::linalg::dot(b, a)), column * row));
}

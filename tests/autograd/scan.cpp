#include "support.hpp"

namespace {

/// `h -> gain * h + drive`.
struct AffineStep {
  Tensor gain, drive;
};

AffineStep chained(const AffineStep& first, const AffineStep& second) {
  return {second.gain * first.gain, second.gain * first.drive + second.drive};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(scans, Fixture)

BOOST_AUTO_TEST_CASE(a_recurrence_matches_its_loop_at_every_length_and_either_way) {
  for (Size length = 0; length < 14; ++length) {
    for (const bool reverse : {false, true}) {
      const Tensor gain = rand({2, length, 1}), drive = randn({2, length, 3});
      const Tensor states = associative_scan(chained, AffineStep{gain, drive}, 1, {reverse}).drive;
      BOOST_TEST(states.shape() == drive.shape());
      Tensor h = zeros({2, 3});
      for (Size count = 0; count < length; ++count) {
        const Size t = reverse ? length - 1 - count : count;
        h = select(gain, 1, t) * h + select(drive, 1, t);
        BOOST_TEST(close(select(states, 1, t), h));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(it_has_derivatives_and_works_under_vmap) {
  const auto products = [](const Tensor& x) { return associative_scan(matmul, x); };
  const Tensor x = randn({3, 5, 2, 2});
  BOOST_TEST(gradcheck({.order = 2}, products, x[0]));
  BOOST_TEST(close(vmap(products)(x)[1][2], matmul(matmul(x[1][0], x[1][1]), x[1][2])));
}

BOOST_AUTO_TEST_CASE(shapes_that_do_not_fit_are_refused) {
  CHECK_ERROR(associative_scan(chained, AffineStep{ones({3}), ones({4})}), "[3]", "[4]", "axis 0");
  CHECK_ERROR(
      associative_scan([](const Tensor& a, const Tensor& b) { return sum(a + b); }, ones({4})),
      "keep the shape");
}

BOOST_AUTO_TEST_SUITE_END()

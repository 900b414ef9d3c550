#include <spool/tensor/xtensor.hpp>

#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(tensors, Fixture)

template <class T>
concept AssignsToElement = requires(T x) { x[0] = x; };
static_assert(!AssignsToElement<Tensor>);

BOOST_AUTO_TEST_CASE(literals_give_their_shape_and_dtype) {
  BOOST_TEST(tensor({{1.0, 2.0}, {3.0, 4.0}}).shape() == (Shape{2, 2}));
  BOOST_TEST(tensor({{1}}).shape() == (Shape{1, 1}));
  BOOST_TEST(tensor({1, 2}).dtype() == DType::i64);
  BOOST_TEST(tensor({1, 2.5}).dtype() == DType::f32);
  BOOST_TEST(tensor({true, false}).dtype() == DType::boolean);
  BOOST_TEST(tensor(Size{1} << 60 | 1).to_vector<Size>()[0] == (Size{1} << 60 | 1));
  CHECK_ERROR(tensor({{1, 2}, {3}}), "ragged");
  CHECK_ERROR(tensor(std::vector{1.0, 2.0}, {3}), "2 values", "[3]");
}

BOOST_AUTO_TEST_CASE(ranges_end_where_numpy_does) {
  BOOST_TEST(same(arange(1, 8, 3), tensor({1, 4, 7})));
  BOOST_TEST(same(arange(3, 0, -1), tensor({3, 2, 1})));
  BOOST_TEST(arange(3, 3).numel() == 0);
  BOOST_TEST(same(arange(0, 1, 0.25), tensor({0.0, 0.25, 0.5, 0.75})));
  BOOST_TEST(same(linspace(-1, 1, 3), tensor({-1, 0, 1})));
  BOOST_TEST(same(eye(2), tensor({{1, 0}, {0, 1}})));
  CHECK_ERROR(arange(0, 1, 0), "steps of 0");
}

BOOST_AUTO_TEST_CASE(dtypes_promote_but_numbers_follow_the_tensor) {
  BOOST_TEST((ones({2}) + ones({}, DType::f64)).dtype() == DType::f64);
  BOOST_TEST((ones({2}) * 0.1).dtype() == DType::f32);
  BOOST_TEST((ones({}, DType::f64) * 0.1).item() == 0.1);
  BOOST_TEST((arange(2) * 2).dtype() == DType::i64);
  BOOST_TEST(same(arange(2) / 2, tensor({0.0, 0.5})));
  BOOST_TEST(same(pow(arange(4), 3), tensor({0, 1, 8, 27})));
  CHECK_ERROR(to(tensor(not_a_number), DType::i64), "nan");
}

BOOST_AUTO_TEST_CASE(compound_assignment_leaves_copies_alone) {
  Tensor a = ones({2});
  const Tensor copy = a;
  a += 1;
  BOOST_TEST(same(copy, ones({2})));
  BOOST_TEST(same(a, full({2}, 2)));
}

BOOST_AUTO_TEST_CASE(impossible_shapes_are_errors) {
  CHECK_ERROR(zeros({Size{1} << 40, Size{1} << 40}), "overflows");
  CHECK_ERROR(zeros({Size{1} << 50}), "cannot allocate");
  CHECK_ERROR(broadcast_to(ones({1}), {Size{1} << 45}) + 1, "cannot allocate");
  CHECK_ERROR(zeros({2, -3}), "negative");
  CHECK_ERROR(zeros(std::vector<int>(11, 1)), "at most 10");
  CHECK_ERROR(Tensor() + 1, "undefined");
}

BOOST_AUTO_TEST_CASE(printing_shows_values_dtype_and_shape) {
  BOOST_TEST(mentions(text_of(transpose(tensor({{1, 2}, {3, 4}}))), {"{1, 3}", "i64[2, 2]"}));
  BOOST_TEST(text_of(zeros({1000, 1000})).size() < 1000U);
  BOOST_TEST(mentions(text_of(zeros({0, 2})) + text_of(tensor(2.5)) + text_of(tensor({true})),
                      {"f32[0, 2]", "2.5", "true"}));
}

BOOST_AUTO_TEST_CASE(xtensor_views_honour_strides_and_keep_their_storage) {
  const auto view = as_xtensor<Size>(slice(transpose(reshape(arange(6), {2, 3})), 0, 1));
  const Tensor reuser = zeros({6}, DType::i64);
  BOOST_TEST(view(1, 1) == 5);
  BOOST_TEST(same(from_xtensor(view * 2), tensor({{2, 8}, {4, 10}})));
  BOOST_TEST(
      same(from_xtensor(as_xtensor<float>(broadcast_to(tensor({{1.0}, {2.0}}), {2, 2})) + 1.F),
           tensor({{2, 2}, {3, 3}})));
  BOOST_TEST(same(from_xtensor(xt::sum(view)), tensor(12)));
  CHECK_ERROR(as_xtensor<double>(ones({1})), "f64", "f32");
}

BOOST_AUTO_TEST_CASE(allclose_reports_the_worst_element) {
  const Verdict verdict =
      allclose(tensor({{1.0, 2.5}, {3.0, 7.0}}), tensor({{1.0, 2.0}, {3.0, 4.0}}));
  BOOST_TEST(!verdict);
  BOOST_TEST(mentions(verdict.report, {"2 of 4", "[1, 1]: 7, expected 4"}));
  BOOST_TEST(!allclose(ones({3}), ones({3, 1})));
  BOOST_TEST(!allclose(tensor(1.0), tensor(inf)));
  BOOST_TEST(!allclose(tensor(not_a_number), tensor(not_a_number)));
}

BOOST_AUTO_TEST_CASE(a_copied_generator_repeats_its_draws) {
  const Tensor first = randn({5});
  Generator saved = default_generator();
  const Tensor second = randn({5});
  BOOST_TEST(!same(first, second));
  BOOST_TEST(same(randn({5}, saved), second));
}

BOOST_AUTO_TEST_CASE(samples_have_their_distributions) {
  constexpr Size n = 100'000;
  const Tensor normal = randn({n}), uniform = rand({n});
  BOOST_TEST(allclose(stack({mean(normal), var(normal), mean(pow(normal, 4)) / 3}),
                      tensor({0, 1, 1}), {.atol = 0.04}));
  BOOST_TEST(allclose(stack({mean(uniform), 6 * var(uniform), amin(uniform), amax(uniform)}),
                      tensor({0.5, 0.5, 0.0, 1.0}), {.atol = 0.01}));
  BOOST_TEST(
      allclose(mean(one_hot(randint(-1, 3, {n}) + 1, 4), 0), full({4}, 0.25), {.atol = 0.01}));
  BOOST_TEST(allclose(mean(bernoulli(full({n}, 0.2))), tensor(0.2), {.atol = 0.01}));
  BOOST_TEST(same(sort(randperm(50)).values, arange(50)));
  const Tensor weights = tensor({1.0, 0.0, 3.0});
  BOOST_TEST(allclose(mean(one_hot(multinomial(weights, n, {.replacement = true}), 3), 0),
                      weights / 4, {.atol = 0.01}));
  BOOST_TEST(allclose(mean(one_hot(multinomial(broadcast_to(weights, {n, 3}), 2), 3), 0),
                      tensor({{0.25, 0.0, 0.75}, {0.75, 0.0, 0.25}}), {.atol = 0.01}));
  CHECK_ERROR(multinomial(weights, 3), "2 positive");
  CHECK_ERROR(bernoulli(tensor(1.5)), "1.5");
}

BOOST_AUTO_TEST_CASE(allclose_tells_large_integers_apart) {
  const Size large = Size{1} << 60;
  BOOST_TEST(!same(tensor(large), tensor(large + 1)));
}

BOOST_AUTO_TEST_SUITE_END()

// Distributions that are made of others, held to closed forms.

#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(composites, Fixture)

using namespace distributions;

BOOST_AUTO_TEST_CASE(a_mixture_draws_each_component_as_often_as_it_should) {
  const Tensor chances = tensor({{0.2, 0.8}, {1.0, 0.0}, {0.5, 0.5}}),
               centres = tensor({{-5.0, 0.0}, {5.0, 1.0}});
  const MixtureSameFamily mixture(Categorical::from_probs(chances),
                                  Independent(Normal(centres, 0.1)));
  const Tensor x = mixture.sample({10'000});
  BOOST_TEST((x.shape() == Shape{10'000, 3, 2}));
  BOOST_TEST(allclose(mean(x, 0), matmul(chances, centres), {.rtol = 0, .atol = 0.25}));
  BOOST_TEST(
      close(mixture.log_prob(centres[0]), log(select(chances, 1, 0) / (0.02 * std::numbers::pi))));
  CHECK_ERROR(
      MixtureSameFamily(Categorical::from_logits(zeros({3})), Normal(zeros({3, 2}), 1)).sample(),
      "[3]", "Independent");
}

BOOST_AUTO_TEST_CASE(a_component_that_cannot_give_a_value_spoils_no_gradient) {
  const auto inflated = [](const Tensor& rates) {
    return MixtureSameFamily(Categorical::from_logits(zeros({2})), Poisson(rates))
        .log_prob(tensor(2.0));
  };
  BOOST_TEST(close(slope(inflated, tensor({0.0, 3.0})), tensor({0.0, 2.0 / 3 - 1})));
}

BOOST_AUTO_TEST_CASE(a_slope_that_is_left_out_is_worked_out) {
  const Tensor y = tensor({-1.0, 0.0, 0.2, 3.0});
  const auto mapped = [](const Tensor& centre) {
    return TransformedDistribution(Normal(centre, 2),
                                   Bijection::elementwise([](const Tensor& x) { return exp(x); },
                                                          [](const Tensor& x) { return log(x); }));
  };
  BOOST_TEST(close(mapped(tensor(0.5)).log_prob(y), LogNormal(0.5, 2).log_prob(y)));
  BOOST_TEST(gradcheck([&](const Tensor& m, const Tensor& x) { return mapped(m).log_prob(x); },
                       randn({2}), 1 + rand({2})));
}

BOOST_AUTO_TEST_CASE(a_linear_flow_of_normals_is_a_multivariate_normal) {
  const Parameter lower(tensor({{2.0, 0.0}, {-1.0, 0.5}}));
  const Bijection map =
      Bijection::of_vectors([&](const Tensor& x) { return linear(x, lower); },
                            [&](const Tensor& y) { return linear(y, linalg::inv(lower)); });
  const TransformedDistribution flow(TransformedDistribution(Normal(zeros({2}), 1), map),
                                     Bijection::affine(1, 3));
  const auto [y, log_prob] = flow.rsample_with_log_prob({5});
  const auto exact = [&, &y = y] {
    return MultivariateNormal(ones({2}), 3 * lower).log_prob(detach(y));
  };
  BOOST_TEST(close(log_prob, exact(), 1e-4));
  BOOST_TEST(close(tril(backward(sum(flow.log_prob(detach(y))))[lower]),
                   backward(sum(exact()))[lower], 1e-4));
}

BOOST_AUTO_TEST_CASE(a_squashed_policy_stays_finite_where_it_saturates) {
  const Tensor centre = track(tensor({0.3, 40.0}));
  const TransformedDistribution policy(Normal(centre, 0.5), Bijection::tanh());
  const auto [action, log_prob] = policy.rsample_with_log_prob();
  BOOST_TEST(close(log_prob[0], policy.log_prob(action)[0], 1e-4));
  BOOST_TEST(close(grad(log_prob[1], centre)[1], tensor(2.0), 1e-3));
  BOOST_TEST(all(isfinite(policy.log_prob(action))).item() == 1);
  BOOST_TEST(same(policy.log_prob(tensor({1.5, -1.5})), full({2}, -inf)));
}

BOOST_AUTO_TEST_SUITE_END()

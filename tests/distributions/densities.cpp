// Densities where their usual formulas lose digits, and at the edges of their supports.

#include <numbers>

#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(densities, Fixture)

using namespace distributions;

BOOST_AUTO_TEST_CASE(an_impossible_class_still_has_a_gradient) {
  const auto chance = [](const Tensor& p) {
    return Categorical::from_probs(p).log_prob(tensor(1));
  };
  BOOST_TEST(close(slope(chance, tensor({0.0, 0.5, 0.5})), tensor({-1.0, 1.0, -1.0})));
}

BOOST_AUTO_TEST_CASE(a_nan_is_refused_on_every_device) {
  CHECK_ERROR(Categorical::from_logits(tensor({0.0, not_a_number, 1.0})).sample({4}),
              "Categorical");
  CHECK_ERROR(Bernoulli::from_probs(tensor(not_a_number)), "[0, 1]");
}

BOOST_AUTO_TEST_CASE(a_tiny_chance_is_not_lost_beside_1) {
  BOOST_TEST(close(1e8 * Bernoulli::from_probs(tensor(1e-8)).log_prob(tensor(0.0)), tensor(-1.0)));
  BOOST_TEST(
      close(1e8 * Categorical::from_probs(tensor({1.0, 1e-8})).log_prob(tensor(0)), tensor(-1.0)));
}

BOOST_AUTO_TEST_CASE(a_large_concentration_gives_the_normal_limit) {
  const auto peak = [](double variance) { return -std::log(2 * std::numbers::pi * variance) / 2; };
  const Gamma gamma(1e6, 1e6);
  BOOST_TEST(close(gamma.log_prob(tensor(1.0)), tensor(peak(1e-6))));
  BOOST_TEST(close(gamma.entropy(), tensor(0.5 - peak(1e-6))));
  const Beta beta(1e6, 1e6);
  BOOST_TEST(close(beta.log_prob(tensor(0.5)), tensor(peak(0.125e-6))));
  BOOST_TEST(close(beta.entropy(), tensor(0.5 - peak(0.125e-6))));
  // Of two normals with one mean, whose variances are as 2 to 1.
  const Tensor divergence = tensor((1 - std::numbers::ln2) / 2);
  BOOST_TEST(close(kl_divergence(gamma, Gamma(2e6, 2e6)), divergence));
  BOOST_TEST(close(kl_divergence(beta, Beta(2e6, 2e6)), divergence));
}

BOOST_AUTO_TEST_CASE(a_large_rate_only_shifts_the_log_density) {
  BOOST_TEST(close(Gamma(2.0, 1e20).log_prob(tensor(1e-20)), tensor(std::log(1e20) - 1)));
}

BOOST_AUTO_TEST_CASE(a_sample_that_underflows_keeps_its_gradient) {
  const DefaultDevice quick(Device::cpu());
  const Tensor a = tensor(0.05);
  const auto of_gamma = [](const Tensor& x) { return mean(log(Gamma(x, 1.0).rsample({200'000}))); };
  const auto of_beta = [](const Tensor& x) { return mean(log(Beta(x, 1.0).rsample({200'000}))); };
  BOOST_TEST(close(slope(of_gamma, a), polygamma(1, a), 0.02));
  BOOST_TEST(close(slope(of_beta, a), 1 / square(a), 0.02));
}

BOOST_AUTO_TEST_CASE(shares_that_do_not_add_up_are_outside_the_support) {
  const Dirichlet flat(ones({3}));
  BOOST_TEST(close(flat.log_prob(tensor({{0.2, 0.3, 0.5}, {0.2, 0.3, 0.6}})),
                   tensor({std::numbers::ln2, -inf})));
  const Dirichlet wide(full({500}, 0.5));
  BOOST_TEST(all(isfinite(wide.log_prob(wide.sample({20})))).item() == 1);
}

BOOST_AUTO_TEST_SUITE_END()

// The moments of samples, and their gradients, against the formulas.

#include "support.hpp"

namespace {

constexpr Size sample_count = 20'000;

/// Whether the mean over the first axis is within five standard errors of `expected`.
Verdict has_mean(const Tensor& samples, const Tensor& expected) {
  const Tensor errors =
      (mean(samples, 0) - expected) / (stddev(samples, 0) / std::sqrt(sample_count) + 1e-6);
  return {amax(abs(errors)).item() < 5, "in standard errors, it is off by " + text_of(errors)};
}

/// Each sample has its own copy of the parameters, and so its own gradient.
void check_moments(const Tensor& a, const Tensor& b, const auto& make, const auto& mean_of,
                   const auto& variance_of) {
  const auto copies = [](const Tensor& x) {
    return track(broadcast_to(x, {sample_count, x.numel()}));
  };
  const Tensors all{copies(a), copies(b)}, one{track(a), track(b)};
  const Tensor x = make(all[0], all[1]).rsample(), first = mean_of(one[0], one[1]);
  const std::array<std::pair<Tensor, Tensor>, 2> moments{
      {{x, first}, {square(x), square(first) + variance_of(one[0], one[1])}}};
  for (const auto& [sampled, exact] : moments) {
    BOOST_TEST(has_mean(sampled, exact));
    const Tensors slopes = grad(sum(exact), one, {.retain = true, .allow_unused = true});
    for (std::size_t k = 0; const Tensor& each : grad(sum(sampled), all, {.retain = true}))
      BOOST_TEST(has_mean(each, slopes[k++]));
  }
  const auto plain = make(a, b);
  const Tensor drawn = plain.sample({sample_count});
  BOOST_TEST(has_mean(-plain.log_prob(drawn), plain.entropy()));
  BOOST_TEST(!make(one[0], one[1]).sample().tracked());
}

template <class Distribution>
constexpr auto made = [](const Tensor& a, const Tensor& b) { return Distribution(a, b); };

}  // namespace

BOOST_FIXTURE_TEST_SUITE(samples, Fixture)

using namespace distributions;

BOOST_AUTO_TEST_CASE(of_two_parameters) {
  const Tensor centres = tensor({-1.0, 0.5}), spreads = tensor({0.3, 0.6}),
               alphas = tensor({0.3, 2.0, 500.0}), betas = tensor({2.0, 0.7, 40.0});
  const auto centre = [](const Tensor& m, const Tensor& /*s*/) { return 1 * m; };
  check_moments(centres, spreads, made<Normal>, centre, [](auto, auto s) { return square(s); });
  check_moments(centres, spreads, made<Laplace>, centre,
                [](auto, auto s) { return 2 * square(s); });
  check_moments(
      centres, spreads, made<LogNormal>, [](auto m, auto s) { return exp(m + s * s / 2); },
      [](auto m, auto s) { return expm1(s * s) * exp(2 * m + s * s); });
  check_moments(
      centres, spreads + 1, made<Uniform>, [](auto a, auto b) { return (a + b) / 2; },
      [](auto a, auto b) { return square(b - a) / 12; });
  check_moments(
      alphas, betas, [](const Tensor& a, const Tensor& b) { return Exponential(a * b); },
      [](auto a, auto b) { return 1 / (a * b); }, [](auto a, auto b) { return 1 / square(a * b); });
  check_moments(
      tensor({9.0, 400.0}), spreads,
      [](const Tensor& n, const Tensor& s) { return StudentT(n, s, s); },
      [](auto, auto s) { return 1 * s; }, [](auto n, auto s) { return s * s * n / (n - 2); });
  check_moments(
      alphas, betas, made<Gamma>, [](auto a, auto b) { return a / b; },
      [](auto a, auto b) { return a / square(b); });
  check_moments(
      alphas, betas, made<Beta>, [](auto a, auto b) { return a / (a + b); },
      [](auto a, auto b) { return a * b / square(a + b) / (a + b + 1); });
}

BOOST_AUTO_TEST_CASE(of_vectors) {
  const Tensor alphas = tensor({0.4, 1.0, 3.6}),
               all = track(broadcast_to(alphas, {sample_count, 3}));
  const Tensor shares = Dirichlet(all).rsample();
  BOOST_TEST(has_mean(shares, alphas / 5));
  BOOST_TEST(has_mean(grad(sum(select(shares, 1, 0)), all), tensor({4.6, -0.4, -0.4}) / 25));

  const Tensor lower = track(tensor({{2.0, 0.0}, {-1.0, 0.5}})), centre = tensor({1.0, -2.0});
  const Tensor offsets = MultivariateNormal(centre, lower).rsample({sample_count}) - centre;
  BOOST_TEST(
      has_mean(unsqueeze(offsets, 1) * unsqueeze(offsets, 2), matmul(lower, transpose(lower))));
  BOOST_TEST(allclose(grad(sum(square(offsets)) / sample_count, lower), 2 * lower,
                      {.rtol = 0, .atol = 0.2}));
}

BOOST_AUTO_TEST_CASE(of_discrete_outcomes) {
  const Tensor chances = tensor({{0.0, 0.25, 0.75}, {0.5, 0.5, 0.0}});
  const Categorical classes = Categorical::from_probs(4 * chances);
  BOOST_TEST(has_mean(to(one_hot(classes.sample({sample_count}), 3), DType::f32), chances));
  BOOST_TEST(close(classes.entropy()[1], log(tensor(2.0))));
  BOOST_TEST(has_mean(Bernoulli::from_probs(chances).sample({sample_count}), chances));
  BOOST_TEST(Bernoulli::from_probs(zeros({})).log_prob(zeros({})).item() == 0);
}

BOOST_AUTO_TEST_CASE(a_cauchy_sample_has_its_quartiles_a_scale_from_the_centre) {
  const Tensor x = Cauchy(1, 2).sample({sample_count, 1});
  BOOST_TEST(has_mean(1.0 * (x < tensor({-1.0, 1.0, 3.0})), tensor({0.25, 0.5, 0.75})));
}

BOOST_AUTO_TEST_CASE(a_heavy_tail_does_not_overflow) {
  BOOST_TEST(close(StudentT(2).log_prob(tensor(1e20)), tensor(-60 * std::numbers::ln10)));
}

BOOST_AUTO_TEST_CASE(poisson_counts_have_their_chances_by_either_method) {
  const Tensor rates = tensor({0.0, 0.2, 4.0, 9.9, 10.0, 37.0, 1e6});
  const Tensor x = Poisson(rates).sample({sample_count}), mode = floor(rates);
  BOOST_TEST(has_mean(x - rates, zeros_like(rates)));
  BOOST_TEST(has_mean(square(x - rates), rates));
  BOOST_TEST(has_mean(1.0 * (x == mode), exp(Poisson(rates).log_prob(mode))));
  BOOST_TEST(same(Poisson(2).log_prob(tensor({-1.0, 0.5})), full({2}, -inf)));
}

// Since E[x] = a and E[x²] = a (a + 1).
BOOST_AUTO_TEST_CASE(a_gamma_sample_has_second_derivatives) {
  const Tensor a = track(full({sample_count}, 2.5, DType::f64));
  const Tensor slope = grad(sum(square(Gamma(a, 1).rsample())), a, {.create_graph = true});
  BOOST_TEST(has_mean(grad(sum(slope), a), tensor(2.0)));
}

BOOST_AUTO_TEST_CASE(each_example_of_a_vmap_has_its_own) {
  const Tensor x =
      vmap([](const Tensor& a) { return Gamma(a, 2).rsample(); })(full({sample_count}, 3.0));
  BOOST_TEST(has_mean(square(x - 1.5), tensor(0.75)));
}

BOOST_AUTO_TEST_CASE(a_bad_parameter_is_refused) {
  const DefaultDevice where_it_is_checked(Device::cpu());
  CHECK_ERROR(Normal(0, tensor({1.0, 0.0})), "Normal", "scale");
  CHECK_ERROR(Normal(ones({2}), ones({3})), "Normal", "[2]", "[3]");
  CHECK_ERROR(Gamma(not_a_number, 1), "Gamma", "positive");
  CHECK_ERROR(Bernoulli::from_probs(tensor(1.5)), "Bernoulli", "[0, 1]");
  CHECK_ERROR(Categorical::from_logits(ones({3})).log_prob(tensor(3)), "Categorical", "[0, 3)");
  CHECK_ERROR(MultivariateNormal(ones({2}), eye(3)), "[2]", "[3, 3]");
  CHECK_ERROR(Categorical::from_probs(zeros({3})), "Categorical", "sum");
  CHECK_ERROR(MultivariateNormal(ones({2}), eye(2)).log_prob(ones({3, 1})), "[3, 1]", "[..., 2]");
  CHECK_ERROR(Dirichlet(ones({3})).log_prob(ones({1})), "[1]", "[..., 3]");
  CHECK_ERROR(kl_divergence(Dirichlet(ones({1})), Dirichlet(ones({3}))), "[3]", "[..., 1]");
}

BOOST_AUTO_TEST_CASE(a_value_outside_the_support_has_no_chance) {
  for (const Tensor& x : {tensor(-5.F), tensor(-0.5F)}) {
    BOOST_TEST(Gamma(1, 1).log_prob(x).item() == -HUGE_VAL);
    BOOST_TEST(LogNormal(0, 1).log_prob(x).item() == -HUGE_VAL);
    BOOST_TEST(Beta(1, 1).log_prob(1 - x).item() == -HUGE_VAL);
    BOOST_TEST(Bernoulli::from_logits(x).log_prob(1 - x).item() == -HUGE_VAL);
  }
}

BOOST_AUTO_TEST_SUITE_END()

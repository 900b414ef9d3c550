#include "support.hpp"

namespace {

struct LowRankChange {
  Tensor operator()(const Tensor& weight) const { return weight + matmul(up, down); }

  Parameter up{randn({3, 1})}, down{randn({1, 4})};
  SPOOL_FIELDS(up, down)
};

struct PathOptions {
  double lr = 1;
};

/// Steps biases alone.
struct ByPath final : optim::Rule<PathOptions, 0> {
  ByPath() : Rule("ByPath", {}) {}

  void advance(const optim::Update& update, const PathOptions& own) const override {
    if (update.path == "0.bias") update.value = update.value - own.lr * update.gradient;
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(parametrized, Fixture)

BOOST_AUTO_TEST_CASE(functions_apply_in_the_order_in_which_they_were_added) {
  const nn::Linear plain(4, 3);
  const LowRankChange change;
  const Tensor x = randn({2, 4}), mask = rand({3, 4}) > 0.5;
  const auto layer = nn::mask_weight(nn::parametrize(plain, "weight", change), "weight", mask);
  BOOST_TEST(close(layer(x), linear(x, change(plain.weight) * mask, plain.bias)));
  BOOST_TEST(close(layer.baked()(x), layer(x)));
  BOOST_TEST(gradcheck(layer, x));
  BOOST_TEST(nn::state_dict(layer).contains("parametrizations.weight.1.mask"));
  BOOST_TEST(nn::named_parameters(layer)[2].path == "parametrizations.weight.0.up");
}

BOOST_AUTO_TEST_CASE(a_model_trains_saves_and_loads) {
  const auto make = [] {
    return nn::Sequential{nn::weight_norm(nn::Conv1d(2, 6, 3)), tanh, nn::Flatten(),
                          nn::spectral_norm(nn::Linear(18, 4))};
  };
  const nn::Sequential model = make(), other = make();
  const Tensor x = randn({8, 2, 5}), y = randn({8, 4}) / 2;
  BOOST_TEST(gradcheck(model, x));
  optim::Adam adam({.lr = 0.02});
  const double before = mse_loss(model(x), y).item();
  for (int step = 0; step < 100; ++step) adam.step(model, backward(mse_loss(model(x), y)));
  BOOST_TEST(mse_loss(model(x), y).item() < before / 10);
  const Tensor weight = model.layers[3].as<nn::Parametrized<nn::Linear>>().applied().weight;
  BOOST_TEST(close(linalg::svdvals(weight)[0], ones({}), 0.05));

  nn::save(model, folder / "model.safetensors");
  nn::load(other, folder / "model.safetensors");
  for (const nn::Sequential& each : {model, other}) nn::set_training(each, false);
  BOOST_TEST(same(other(x), model(x)));
  BOOST_TEST(same_state(model, other));
  BOOST_TEST(same(nn::clone(model)(x), model(x)));
}

BOOST_AUTO_TEST_CASE(a_weight_deep_inside_a_module_is_reached_by_its_path) {
  const nn::LSTM lstm(3, 4);
  const Tensor x = randn({5, 2, 3});
  const auto normed = nn::weight_norm(lstm, "weight_hh_l0");
  BOOST_TEST(close(normed(x).output, lstm(x).output));
  BOOST_TEST(backward(sum(normed(x).output)).size() == 5);
  CHECK_ERROR(nn::weight_norm(lstm), "no Parameter \"weight\"", "weight_ih_l0");
  CHECK_ERROR(nn::parametrize(lstm, "bias_ih_l0", [](const Tensor& w) { return sum(w); })(x),
              "bias_ih_l0", "[16]");
}

BOOST_AUTO_TEST_CASE(a_weight_of_zeros_stays_finite) {
  const nn::Linear plain(3, 2, {.weight_init = nn::init::zeros});
  const Tensor x = randn({3});
  CHECK_ERROR(nn::weight_norm(plain), "all zeros");
  BOOST_TEST(all(isfinite(backward(sum(nn::spectral_norm(plain)(x)))[plain.weight])).item() == 1);
}

BOOST_AUTO_TEST_CASE(a_rule_learns_its_parameters_path) {
  const nn::Linear layer(2, 1);
  const nn::Sequential model{layer};
  const Tensor weight = layer.weight, bias = layer.bias;
  ByPath().step(model, backward(sum(model(ones({2})))));
  BOOST_TEST(same(layer.weight, weight));
  BOOST_TEST(close(layer.bias, bias - 1));
}

BOOST_AUTO_TEST_SUITE_END()

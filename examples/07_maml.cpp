// Model-agnostic meta-learning (Finn, Abbeel and Levine, 2017): find weights from which one
// gradient step fits any sine wave. The outer gradient flows through the inner one.

#include <numbers>

#include <spool/spool.hpp>

using namespace spool;

namespace {

struct Wave {
  Tensor amplitude = 0.1 + 4.9 * rand({}), phase = std::numbers::pi * rand({});

  /// On ten new points.
  Tensor loss(const nn::Sequential& model) const {
    const Tensor x = 10 * rand({10, 1}) - 5;
    return mse_loss(model(x), amplitude * sin(x + phase));
  }
};

nn::Sequential adapted(const nn::Sequential& model, const Wave& wave) {
  std::vector<Tensor> weights = nn::parameter_values(model);
  const std::vector<Tensor> gradients = grad(wave.loss(model), weights, {.create_graph = true});
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i] -= 0.01 * gradients[i];
  return nn::with_parameters(model, weights);
}

}  // namespace

int main() {
  manual_seed(0);
  const nn::Sequential model{nn::Linear(1, 40), relu, nn::Linear(40, 40), relu, nn::Linear(40, 1)};
  optim::Adam adam({.lr = 3e-3});
  for (int step = 0; step < 2000; ++step) {
    Tensor total = zeros({});
    for (const Wave& wave : std::array<Wave, 8>()) total += wave.loss(adapted(model, wave));
    adam.step(model, backward(total));
  }

  constexpr int trials = 300;
  double before = 0, after = 0;
  for (const Wave& wave : std::vector<Wave>(trials)) {
    before += wave.loss(model).item() / trials;
    after += wave.loss(adapted(model, wave)).item() / trials;
  }
  std::cout << "squared error on new waves: " << before << " before one step, " << after
            << " after\n";
  return after < before / 3 ? 0 : 1;
}

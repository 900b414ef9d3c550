// A variational autoencoder (Kingma and Welling, 2014) learns points that lie along a wave, and
// then draws new ones.

#include "plot.hpp"

using namespace spool;
using distributions::Normal;

namespace {

Tensor wave(const Tensor& x) { return 0.5 * sin(3 * x); }

Tensor data(Size count) {
  const Tensor x = 3 * rand({count}) - 1.5;
  return stack({x, wave(x)}, 1) + 0.05 * randn({count, 2});
}

nn::Sequential network(Size in, Size out) {
  return {nn::Linear(in, 64), silu, nn::Linear(64, 64), silu, nn::Linear(64, out)};
}

struct Autoencoder {
  nn::Sequential encoder = network(2, 2), decoder = network(1, 2);
  SPOOL_FIELDS(encoder, decoder)

  Normal decoded(const Tensor& code) const { return {decoder(code), 0.05}; }

  /// Minus the evidence lower bound.
  Tensor loss(const Tensor& x) const {
    const auto [centre, spread] = chunk<2>(encoder(x), 1);
    const Normal posterior(centre, softplus(spread - 3));
    return (sum(kl_divergence(posterior, Normal(0, 1))) -
            sum(decoded(posterior.rsample()).log_prob(x))) /
           x.size(0);
  }
};

}  // namespace

int main() {
  manual_seed(0);
  const Autoencoder model;
  optim::Adam adam;
  for (optim::Schedule schedule = optim::cosine(1e-2, 4000); schedule.position < 4000;) {
    adam.options.lr = schedule.next();
    adam.step(model, backward(model.loss(data(128))));
  }

  const Tensor drawn = model.decoded(randn({1000, 1})).sample();
  Plot plot(2);
  plot.add("data", "silver", data(1000));
  plot.add("drawn by the model", "steelblue", drawn);
  plot.save("vae.svg");
  const double miss = median(abs(select(drawn, 1, 1) - wave(select(drawn, 1, 0)))).item();
  std::cout << "half of the new points are within " << miss << " of the wave\n";
  return miss < 0.08 ? 0 : 1;
}

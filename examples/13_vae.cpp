// A variational autoencoder (Kingma and Welling, 2014) learns pictures of a ring, and then draws
// new ones. It saves a sheet of those as vae.png.

#include <spool/spool.hpp>

using namespace spool;
using distributions::Bernoulli;
using distributions::Normal;

namespace {

constexpr Size side = 14, pixels = side * side, factors = 3;

/// `[count, pixels]`, each with a centre and a radius of its own.
Tensor rings(Size count) {
  const std::vector<Tensor> place = meshgrid({linspace(-1, 1, side), linspace(-1, 1, side)});
  const auto [down, across, size] = chunk<3>(rand({count, 3}) - 0.5, 1);
  const Tensor distance = hypot(flatten(place[0]) - down / 2, flatten(place[1]) - across / 2);
  return exp(-square((distance - 0.5 - size / 3) / 0.15));
}

nn::Sequential network(Size in, Size out) {
  return {nn::Linear(in, 96), silu, nn::Linear(96, 96), silu, nn::Linear(96, out)};
}

struct Autoencoder {
  nn::Sequential encoder = network(pixels, 2 * factors), decoder = network(factors, pixels);
  SPOOL_FIELDS(encoder, decoder)

  /// Minus the evidence lower bound.
  Tensor loss(const Tensor& x) const {
    const auto [centre, spread] = chunk<2>(encoder(x), 1);
    const Normal posterior(centre, softplus(spread - 3));
    return (sum(kl_divergence(posterior, Normal(0, 1))) -
            sum(Bernoulli::from_logits(decoder(posterior.rsample())).log_prob(x))) /
           x.size(0);
  }
};

/// 64 pictures as one, of 8 by 8.
Tensor sheet_of(const Tensor& pictures) {
  return reshape(transpose(reshape(pictures, {8, 8, side, side}), 1, 2), {8 * side, 8 * side});
}

}  // namespace

int main() {
  manual_seed(0);
  const Autoencoder model;
  optim::Adam adam;
  for (optim::Schedule schedule = optim::cosine(5e-3, 2000); schedule.position < 2000;) {
    adam.options.lr = schedule.next();
    adam.step(model, backward(model.loss(rings(64))));
  }

  const Tensor drawn = sigmoid(model.decoder(randn({64, factors}))), real = rings(2000);
  io::save_image("vae.png", sheet_of(drawn));
  const auto distance_to_real = [&](const Tensor& x) {
    return median(amin(cdist(x, real), 1)).item();
  };
  const double miss = distance_to_real(drawn),
               blur = distance_to_real(mean(real, 0, {.keepdim = true}));
  std::cout << "a new picture is " << miss << " from the nearest real one; the mean picture is "
            << blur << '\n';
  return miss < blur / 2 ? 0 : 1;
}

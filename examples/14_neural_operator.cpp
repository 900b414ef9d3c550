// A Fourier neural operator (Li and others, 2021) learns where Burgers' equation takes a wave. It
// trains on 32 points, and then runs on 128.

#include "plot.hpp"

using namespace spool;

namespace {

constexpr Size modes = 12, width = 16;

/// `[count, 128]`, over one period.
Tensor random_waves(Size count) {
  return fft::irfft(Complex{randn({count, 4}), randn({count, 4})} * tensor({0, 20, 10, 5}),
                    {.n = 128});
}

/// `u_t + u u_x = u_xx / 20` up to a time of 1, by small steps with the diffusion done exactly.
Tensor evolved(const Tensor& start) {
  constexpr double step = 0.01;
  const Tensor k = to(arange(65), DType::f32);
  Complex u = fft::rfft(start);
  for (int t = 0; t < 100; ++t)
    u = (u - Complex{0 * k, step * k / 2} * fft::rfft(square(fft::irfft(u)))) *
        exp(-step / 20 * square(k));
  return fft::irfft(u);
}

/// On `[batch, points, width]`: mixes the channels of each low frequency, and of each point.
struct FourierLayer {
  Parameter real{0.05 * randn({modes, width, width})}, imag{0.05 * randn({modes, width, width})};
  nn::Linear local{width, width};
  SPOOL_FIELDS(real, imag, local)

  Tensor operator()(const Tensor& x) const {
    const auto [a, b] = fft::rfft(x, {.axis = 1});
    const Complex mixed = einsum(
        "bki,kio->bko", Complex{slice(a, 1, 0, modes), slice(b, 1, 0, modes)}, Complex{real, imag});
    return gelu(fft::irfft(mixed, {.n = x.size(1), .axis = 1}) + local(x));
  }
};

}  // namespace

int main() {
  manual_seed(0);
  const nn::Sequential net{nn::Linear(1, width), FourierLayer{}, FourierLayer{}, FourierLayer{},
                           nn::Linear(width, 1)};
  const auto predict = [&](const Tensor& u) { return squeeze(net(unsqueeze(u, -1)), -1); };
  const Tensor starts = random_waves(500), ends = evolved(starts);
  optim::Adam adam;
  for (optim::Schedule schedule = optim::cosine(1e-2, 600); schedule.position < 600;) {
    const Tensor rows = randint(500, {32});
    adam.options.lr = schedule.next();
    adam.step(net, backward(mse_loss(predict(slice(starts[rows], 1, 0, {}, 4)),
                                     slice(ends[rows], 1, 0, {}, 4))));
  }

  const Tensor start = random_waves(50), truth = evolved(start), guess = predict(start),
               x = linspace(-1.2, 1.2, 128);
  Plot plot(1.3);
  plot.add("start", "silver", stack({x, start[0]}, 1));
  plot.add("solved", "darkorange", stack({x, truth[0]}, 1));
  plot.add("predicted", "steelblue", stack({x, guess[0]}, 1));
  plot.save("operator.svg");
  const double error = (vector_norm(guess - truth) / vector_norm(truth)).item();
  std::cout << "relative error on new waves, at four times the resolution: " << error << '\n';
  return error < 0.05 ? 0 : 1;
}

// A deep equilibrium layer (Bai, Kolter and Koltun, 2019): its output is the fixed point of one
// step, and its gradient comes from the implicit function theorem, not from the solver's steps.

#include <spool/spool.hpp>

using namespace spool;

namespace {

struct Equilibrium {
  nn::Linear inject;
  Parameter mix;
  SPOOL_FIELDS(inject, mix)

  Equilibrium(Size in, Size width)
      : inject(in, width), mix({width, width}, nn::init::fan_in_uniform) {}

  Tensor operator()(const Tensor& x) const {
    // A matrix of norm below 1 makes the step a contraction.
    const Tensor drive = inject(x), weight = mix / (1 + vector_norm(mix));
    return solvers::fixed_point([&](const Tensor& z) { return tanh(linear(z, weight) + drive); },
                                zeros_like(drive));
  }
};

}  // namespace

int main() {
  manual_seed(0);
  const GradcheckResult check = gradcheck(Equilibrium(2, 5), randn({3, 2}));
  std::cout << check;

  const nn::Sequential model{Equilibrium(2, 24), nn::Linear(24, 1)};
  const Tensor x = randn({256, 2}), y = prod(x, 1, {.keepdim = true});
  optim::Adam adam({.lr = 2e-2});
  const double before = mse_loss(model(x), y).item();
  for (int step = 0; step < 300; ++step) adam.step(model, backward(mse_loss(model(x), y)));
  const double after = mse_loss(model(x), y).item();
  std::cout << "squared error of a product: " << before << " before training, " << after
            << " after\n";
  return check && after < before / 20 ? 0 : 1;
}

// A deep equilibrium layer (Bai, Kolter and Koltun, 2019): its output is the fixed point of one
// step, and its gradient comes from the implicit function theorem, not from the solver's steps.

#include <spool/spool.hpp>

using namespace spool;

namespace {

/// The `z` with `z = step(z)`, to nearly the precision of its dtype.
Tensor fixed_point(const TensorFunction& step, Tensor z) {
  const NoGrad no_grad;
  const double tolerance = z.dtype() == DType::f32 ? 1e-5 : 1e-13;
  for (int count = 0; count < 200; ++count) {
    const Tensor before = std::exchange(z, step(z));
    if (amax(abs(z - before)).item() <= tolerance * amax(abs(z)).item()) return z;
  }
  throw Error("no fixed point was found");
}

struct Equilibrium {
  nn::Linear inject;
  Parameter mix;
  SPOOL_FIELDS(inject, mix)

  Equilibrium(Size in, Size width)
      : inject(in, width), mix({width, width}, nn::init::fan_in_uniform) {}

  /// A matrix of norm below 1 makes this a contraction in `z`.
  Tensor step(const Tensor& z, const Tensor& drive) const {
    return tanh(linear(z, mix / (1 + vector_norm(mix))) + drive);
  }

  Tensor operator()(const Tensor& x) const {
    const Tensor drive = inject(x);
    const Tensor z =
        fixed_point([&](const Tensor& at) { return step(at, drive); }, zeros_like(drive));
    // One recorded step reaches the weights. The hook gives it u = dy + uᵀ ∂step/∂z.
    return hook(step(z, drive), [*this, z, drive](const Tensor& dy) {
      const Pullback pull = vjp([&](const Tensor& at) { return step(at, drive); }, z).pullback;
      return fixed_point([&](const Tensor& u) { return dy + pull(u).inputs[0]; }, dy);
    });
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

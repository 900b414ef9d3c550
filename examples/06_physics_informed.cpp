// A network solves u'' = -π² sin(πx) with u(0) = u(1) = 0. The loss holds a second derivative, so
// training takes a third. The solution is sin(πx).

#include <numbers>

#include <spool/spool.hpp>

using namespace spool;
using std::numbers::pi;

int main() {
  manual_seed(0);
  const DefaultDType in_double(DType::f64);
  const nn::Sequential u{nn::Linear(1, 16), tanh, nn::Linear(16, 16), tanh, nn::Linear(16, 1)};

  const auto loss = [&] {
    const Tensor x = track(reshape(linspace(0, 1, 32), {-1, 1}));
    const Tensor slope = grad(sum(u(x)), x, {.create_graph = true});
    const Tensor curvature = grad(sum(slope), x, {.create_graph = true});
    return mse_loss(curvature, -pi * pi * sin(pi * x)) +
           10 * sum(square(u(tensor({{0.0}, {1.0}}))));
  };
  optim::LBFGS lbfgs({.max_iter = 500, .tolerance_change = 1e-14});
  std::cout << "loss " << lbfgs.step(u, loss) << '\n';

  const Tensor x = reshape(linspace(0, 1, 501), {-1, 1});
  const double error = amax(abs(u(x) - sin(pi * x))).item();
  std::cout << "largest error " << error << '\n';
  return error < 1e-3 ? 0 : 1;
}

// Levenberg-Marquardt fits the four constants of a predator-prey simulation to noisy counts. Each
// step needs the Jacobian of 400 residuals in those constants, which forward mode gives in one
// sweep.

#include <spool/spool.hpp>

using namespace spool;

namespace {

/// Lotka and Volterra's equations. `rates` are of the prey's birth and loss, and of the predators'
/// death and gain.
Tensor growth(const Tensor& counts, const Tensor& rates) {
  return counts * stack({rates[0] - rates[1] * counts[1], rates[3] * counts[0] - rates[2]});
}

/// `[200, 2]`: both populations over time, by the midpoint rule.
Tensor simulate(const Tensor& rates) {
  const double step = 0.03;
  std::vector<Tensor> path{tensor({2.0, 1.0})};
  while (path.size() < 200) {
    const Tensor now = path.back(), midway = now + step / 2 * growth(now, rates);
    path.push_back(now + step * growth(midway, rates));
  }
  return stack(path);
}

/// The point near `x` with the least sum of squared residuals.
Tensor fit(const TensorFunction& residuals, Tensor x) {
  double damping = 1;
  for (int step = 0; step < 30; ++step) {
    const Tensor errors = residuals(x), slopes = jacobian(residuals, x);
    const Tensor curvature = matmul(transpose(slopes), slopes);
    // Much damping makes this a short step downhill, and little makes it Gauss-Newton's.
    const Tensor trial = x - linalg::solve(curvature + damping * diag_embed(diagonal(curvature)),
                                           matmul(errors, slopes));
    const bool is_better = vector_norm(residuals(trial)).item() < vector_norm(errors).item();
    if (is_better) x = trial;
    damping *= is_better ? 0.3 : 4;
  }
  return x;
}

}  // namespace

int main() {
  manual_seed(0);
  const DefaultDType in_double(DType::f64);
  const Tensor truth = tensor({1.1, 0.4, 0.8, 0.3});
  const Tensor observed = simulate(truth) + 0.05 * randn({200, 2});
  const Tensor found =
      fit([&](const Tensor& rates) { return flatten(simulate(rates) - observed); }, full({4}, 0.6));
  std::cout << "found " << found << "\ntruly " << truth << '\n';

  // How the last counts would change with the prey's birth rate, in one pass and with no tape.
  const auto last = [](const Tensor& rates) { return simulate(rates)[-1]; };
  std::cout << "sensitivity " << jvp(last, found, tensor({1.0, 0.0, 0.0, 0.0})).tangent << '\n';
  return amax(abs(found - truth)).item() < 0.02 ? 0 : 1;
}

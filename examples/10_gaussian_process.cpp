// A Gaussian process fits its hyperparameters by maximising the marginal likelihood, whose
// gradient flows through a Cholesky factorisation.

#include <spool/spool.hpp>

using namespace spool;

namespace {

struct GaussianProcess {
  Parameter log_length{zeros({})}, log_signal{zeros({})}, log_noise{zeros({})};
  SPOOL_FIELDS(log_length, log_signal, log_noise)

  Tensor covariance(const Tensor& a, const Tensor& b) const {
    return exp(2 * log_signal - 0.5 * square((unsqueeze(a, 1) - b) / exp(log_length)));
  }

  Tensor noisy_covariance(const Tensor& x) const {
    return covariance(x, x) + (exp(2 * log_noise) + 1e-6) * eye(x.numel());
  }

  /// Minus the log of the marginal likelihood, but for a constant.
  Tensor operator()(const Tensor& x, const Tensor& y) const {
    const Tensor lower = linalg::cholesky(noisy_covariance(x));
    return 0.5 * sum(square(linalg::solve_triangular(lower, y))) + sum(log(diagonal(lower)));
  }
};

}  // namespace

int main() {
  manual_seed(0);
  const DefaultDType in_double(DType::f64);
  const Tensor x = 10 * rand({150}), y = sin(2 * x) + 0.2 * randn({150});
  const GaussianProcess process;
  optim::LBFGS({.max_iter = 50}).step(process, [&] { return process(x, y) / x.numel(); });

  const Tensor grid = linspace(0.5, 9.5, 100);
  const Tensor predicted =
      matmul(process.covariance(grid, x), linalg::solve(process.noisy_covariance(x), y));
  const double noise = exp(process.log_noise).item(),
               error = sqrt(mse_loss(predicted, sin(2 * grid))).item();
  std::cout << "length " << exp(process.log_length).item() << ", noise " << noise
            << " (truly 0.2), error " << error << '\n';
  return std::abs(noise - 0.2) < 0.04 && error < 0.1 ? 0 : 1;
}

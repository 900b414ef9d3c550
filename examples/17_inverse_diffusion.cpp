// An inverse problem: from noisy temperatures of a heated plate, recover how well each place
// conducts. Each step solves -div(k grad u) = heat as a sparse system, and differentiates that.

#include <spool/spool.hpp>

using namespace spool;

namespace {

constexpr Size side = 24, cells = side * side;

/// The two cells of each pair of neighbours, as `[2, pairs]`.
Tensor neighbours() {
  const Tensor grid = reshape(arange(cells), {side, side});
  const auto along = [&](Size axis) {
    return stack({flatten(slice(grid, axis, 0, -1)), flatten(slice(grid, axis, 1))});
  };
  return cat({along(0), along(1)}, 1);
}

/// `[cells, experiments]`. Heat flows between neighbours, and a little leaks from every cell.
Tensor temperatures(const Tensor& conductivity, const Tensor& heat) {
  const Tensor pairs = neighbours(), a = pairs[0], b = pairs[1], own = arange(cells);
  const Tensor k = (conductivity[a] + conductivity[b]) / 2;
  const Sparse matrix =
      Sparse::from_coordinates(cat({a, b, a, b, own}), cat({a, b, b, a, own}),
                               cat({k, k, -k, -k, full({cells}, 0.05)}), {cells, cells});
  return linalg::solve(matrix, heat);
}

}  // namespace

int main() {
  manual_seed(0);
  const DefaultDType in_double(DType::f64);
  const std::vector<Tensor> place = meshgrid({linspace(-1, 1, side), linspace(-1, 1, side)});
  const Tensor truth = flatten(1 + 2 * exp(-8 * (square(place[0] - 0.3) + square(place[1]))));
  const Tensor heat = randn({cells, 8});
  const Tensor measured = temperatures(truth, heat) + 0.01 * randn({cells, 8});

  const Parameter log_conductivity(zeros({cells}));
  const Tensor pairs = neighbours();
  optim::LBFGS({.max_iter = 150}).step(log_conductivity, [&] {
    const Tensor misfit = temperatures(exp(log_conductivity), heat) - measured;
    const Tensor roughness = log_conductivity[pairs[0]] - log_conductivity[pairs[1]];
    return sum(square(misfit)) + 0.02 * sum(square(roughness));
  });

  const double error = mean(abs(exp(log_conductivity) / truth - 1)).item();
  std::cout << "the peak is " << amax(exp(log_conductivity)).item() << ", truly "
            << amax(truth).item() << "; the mean relative error is " << error << '\n';
  return error < 0.03 ? 0 : 1;
}

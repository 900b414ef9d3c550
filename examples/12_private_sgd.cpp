// The step of differentially private SGD (Abadi and others, 2016): clip each example's gradient, so
// that none can move the model far, and add noise that hides which were there. A real guarantee
// also needs an accountant, batches sampled to suit it, and noise that nobody can predict.

#include <spool/spool.hpp>

using namespace spool;

int main() {
  manual_seed(0);
  const Tensor points = randn({4000, 2}), inside = to(vector_norm(points, 2, 1) < 1.2, DType::i64);
  const nn::Sequential model{nn::Linear(2, 32), tanh, nn::Linear(32, 2)};
  const auto loss_of_one = [&](const Tensor& point, const Tensor& label) {
    return cross_entropy(model(point), label);
  };

  constexpr Size batch = 200;
  constexpr double largest_norm = 1, noise = 1;
  optim::SGD sgd({.lr = 0.3, .momentum = 0.9});
  for (int step = 0; step < 400; ++step) {
    const Tensor rows = randint(points.size(0), {batch});
    const StackedGradients each = per_example_gradients(loss_of_one, points[rows], inside[rows]);
    Gradients total = each.weighted_sum(minimum(largest_norm / each.norms(), 1));
    for (const Tensor& w : nn::parameter_values(model))
      total.set(w, (total[w] + noise * largest_norm * randn(w.shape())) / batch);
    sgd.step(model, total);
  }

  const double accuracy = mean(argmax(model(points), 1) == inside).item();
  std::cout << "accuracy, with clipping and noise: " << accuracy << '\n';
  return accuracy > 0.93 ? 0 : 1;
}

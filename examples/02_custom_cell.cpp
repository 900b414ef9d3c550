// A recurrent cell is a plain struct of layers. This minimal gated unit learns to add up the
// marked numbers in a sequence.

#include <spool/spool.hpp>

using namespace spool;

namespace {

struct GatedReader {
  nn::Linear gate, candidate, out;
  SPOOL_FIELDS(gate, candidate, out)

  GatedReader(Size in, Size hidden)
      : gate(in + hidden, hidden), candidate(in + hidden, hidden), out(hidden, 1) {}

  /// From `[time, batch, in]` to `[batch]`.
  Tensor operator()(const Tensor& xs) const {
    Tensor h = zeros({xs.size(1), out.weight.size(1)});
    for (const Tensor& x : unbind(xs)) {
      const Tensor f = sigmoid(gate(cat({x, h}, 1)));
      h = (1 - f) * h + f * tanh(candidate(cat({x, f * h}, 1)));
    }
    return squeeze(out(h), 1);
  }
};

}  // namespace

int main() {
  manual_seed(0);
  const GatedReader model(2, 24);
  const GradcheckResult check = gradcheck(model, randn({4, 3, 2}));
  std::cout << check;

  optim::Adam adam({.lr = 1e-2});
  double error = 0;
  for (int step = 0; step < 1500; ++step) {
    const Tensor numbers = rand({10, 64}) - 0.5, marks = bernoulli(full({10, 64}, 0.3));
    const Tensor loss = mse_loss(model(stack({numbers, marks}, -1)), sum(numbers * marks, 0));
    adam.step(model, backward(loss));
    error = loss.item();
  }
  std::cout << "squared error " << error << ", where always answering 0 gives 0.25\n";
  return check && error < 0.01 ? 0 : 1;
}

// The graph follows the data: a Tree-LSTM learns to evaluate formulas of "and" and "or", each of
// which is a new random tree.

#include <random>

#include <spool/spool.hpp>

using namespace spool;

namespace {

struct Formula {
  /// False, true, and, or.
  Size symbol;
  bool value;
  std::vector<Formula> operands = {};
};

Formula random_formula(std::mt19937& random, int depth) {
  const bool coin = random() % 2 == 0;
  if (depth == 0 || random() % 4 == 0) return {coin ? 1 : 0, coin};
  const std::vector operands{random_formula(random, depth - 1), random_formula(random, depth - 1)};
  return {coin ? 2 : 3,
          coin ? operands[0].value && operands[1].value : operands[0].value || operands[1].value,
          operands};
}

struct TreeLSTM {
  static constexpr Size width = 16;
  nn::Embedding symbols{4, 5 * width};
  nn::Linear children{2 * width, 5 * width}, out{width, 2};
  SPOOL_FIELDS(symbols, children, out)

  nn::LSTMState encode(const Formula& node) const {
    const nn::LSTMState none{zeros({width}), zeros({width})};
    const nn::LSTMState left = node.operands.empty() ? none : encode(node.operands[0]);
    const nn::LSTMState right = node.operands.empty() ? none : encode(node.operands[1]);
    const auto [i, f_left, f_right, o, g] =
        chunk<5>(symbols(tensor(node.symbol)) + children(cat({left.h, right.h})));
    const Tensor c = sigmoid(i) * tanh(g) + sigmoid(f_left) * left.c + sigmoid(f_right) * right.c;
    return {sigmoid(o) * tanh(c), c};
  }

  Tensor operator()(const Formula& formula) const { return out(encode(formula).h); }
};

}  // namespace

int main() {
  manual_seed(0);
  std::mt19937 random(0);
  const TreeLSTM model;
  optim::Adam adam({.lr = 5e-3});
  for (int step = 0; step < 6000; ++step) {
    const Formula formula = random_formula(random, 3);
    adam.step(model, backward(cross_entropy(model(formula), tensor(formula.value ? 1 : 0))));
  }
  int correct = 0;
  for (int trial = 0; trial < 500; ++trial) {
    const Formula formula = random_formula(random, 4);
    correct += (argmax(model(formula)).item() == 1) == formula.value ? 1 : 0;
  }
  std::cout << correct << " of 500 deeper formulas right\n";
  return correct >= 475 ? 0 : 1;
}

// One op in this model has a wrong backward function. gradcheck says which, and where it is.

#include <spool/spool.hpp>

using namespace spool;

namespace {

Tensor softsign(const Tensor& x) {
  const auto backward = [x](const Tensor& dy) { return dy / (1 + abs(x)); };  // should be squared
  return record("softsign", x / (1 + abs(x)), wrt(x, backward));
}

}  // namespace

int main() {
  manual_seed(0);
  const nn::Sequential model{nn::Linear(4, 8), tanh, nn::Linear(8, 8), softsign, nn::LayerNorm1D(8),
                             nn::Linear(8, 2)};
  const GradcheckResult result = gradcheck(model, randn({3, 4}));
  std::cout << result;
  return result.cause == GradcheckResult::Cause::wrong_backward && result.op == "softsign" ? 0 : 1;
}

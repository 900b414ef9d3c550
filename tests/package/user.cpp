// Includes every opt-in header, so that one which the install leaves out is noticed.
#include <spool/autograd/xtensor.hpp>
#include <spool/nn/config.hpp>
#include <spool/spool.hpp>
#include <spool/train/metrics.hpp>
#include <spool/train/mpi.hpp>
#include <spool/train/progress.hpp>
#include <spool/train/resume.hpp>

using namespace spool;

int main() {
  const Tensor x = randn({64, 2});
  const Tensor y = map_xtensor([](const auto& a) { return a * a; }, x);
  const nn::Sequential model{nn::GeluLayer(2, 32), nn::Linear(32, 2)};
  optim::Adam adam({.lr = 1e-2});
  for (int step = 0; step < 500; ++step) adam.step(model, backward(mse_loss(model(x), y)));
  return gradcheck(model, x) && mse_loss(model(x), y).item() < 0.01 ? 0 : 1;
}

// The workloads that libtorch cannot express, for which JAX is the peer.

#include "models.hpp"

using namespace spool;

namespace {

nn::Sequential tanh_network(Size in, Size out) {
  return {nn::Linear(in, 64), tanh, nn::Linear(64, 64), tanh, nn::Linear(64, out)};
}

Step per_sample(Size scale) {
  return [net = tanh_network(32, 10), xs = randn({128 * scale, 32}),
          labels = randint(10, {128 * scale})] {
    const auto loss = [&](const Tensor& x, const Tensor& label) {
      return cross_entropy(net(x), label);
    };
    static_cast<void>(per_example_gradients(loss, xs, labels));
  };
}

Step input_hessian(Size scale) {
  return [net = tanh_network(128 * scale, 1), x = randn({128 * scale})] {
    hessian([&](const Tensor& at) { return net(at)[0]; }, x);
  };
}

/// A step of training on the Laplacian of a network in its 50 inputs, at 256 points.
Step input_laplacian(Size scale) {
  const nn::Sequential net{nn::Linear(50, 128), tanh, nn::Linear(128, 128), tanh,
                           nn::Linear(128, 1, {.bias = false})};
  return [=, points = randn({256 * scale, 50}), source = randn({256 * scale}),
          sgd = optim::SGD({.lr = 1e-6})]() mutable {
    const auto at = [&](const Tensor& x) { return laplacian(net, x)[0]; };
    sgd.step(net, backward(mse_loss(vmap(at)(points), source)));
  };
}

}  // namespace

const std::array<Workload, 3> transform_workloads{
    {{"per_sample", per_sample}, {"hessian", input_hessian}, {"laplacian", input_laplacian}}};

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

}  // namespace

const std::array<Workload, 2> transform_workloads{
    {{"per_sample", per_sample}, {"hessian", input_hessian}}};

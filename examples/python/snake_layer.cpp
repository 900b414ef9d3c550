// The C++ half of a PyTorch layer: the Snake activation (Ziyin, Hartwig and Ueda, 2020).

#include <pybind11/stl.h>

#include <spool/python.hpp>

using namespace spool;

namespace {

/// `[..., width]` and `[width]`.
Tensor snake(const Tensor& x, const Tensor& frequency) {
  return x + square(sin(frequency * x)) / frequency;
}

/// The gradients of both inputs. It runs the layer again, so nothing is kept between the two
/// passes.
std::vector<Tensor> snake_backward(const Tensor& dy, const Tensor& x, const Tensor& frequency) {
  const Tensor tracked_x = track(x), tracked_frequency = track(frequency);
  return grad(snake(tracked_x, tracked_frequency), {tracked_x, tracked_frequency}, {.seed = dy});
}

}  // namespace

PYBIND11_MODULE(snake_layer, module) {
  module.def("forward", snake);
  module.def("backward", snake_backward);
}

// What forward mode costs, beside the function itself. Exits with 1 if a limit is passed.

#include <spool/spool.hpp>

#include "measuring.hpp"

using namespace spool;

namespace {

/// Pendulums whose four constants are their stiffness, damping, drive and start.
std::vector<Tensor> swing(const Tensor& constants, Size count, Size steps, bool keeps_path) {
  const Tensor stiffness = constants[0], damping = constants[1], drive = constants[2];
  Tensor angle = constants[3] * linspace(0.1, 1, count), speed = zeros({count});
  std::vector<Tensor> path;
  for (Size step = 0; step < steps; ++step) {
    speed += 0.01 * (drive - stiffness * sin(angle) - damping * speed);
    angle += 0.01 * speed;
    if (keeps_path || step == steps - 1) path.push_back(angle);
  }
  return path;
}

Tensor own_softplus(const Tensor& x) {
  return record("own_softplus", log1p(exp(x)),
                wrt(x, [x](const Tensor& dy) { return dy * sigmoid(x); }));
}

Step tall_jacobian(Tensor (*activation)(const Tensor&)) {
  return [=, times = linspace(-3, 3, 5000), at = tensor({1.0, 2.0, 0.5})] {
    jacobian([&](const Tensor& p) { return p[0] * activation(p[1] * times + p[2]); }, at);
  };
}

}  // namespace

int main() {
  set_num_threads(1);
  const Tensor constants = tensor({2.0, 0.1, 0.3, 1.0}), direction = ones({4});
  const auto ratio = [](const Step& step, const Step& usual) {
    return time_ratio([](const Step& own) { return own; }, step, usual);
  };
  const auto end = [](const Tensor& at) { return swing(at, 8, 1000, false)[0]; };
  report("`jvp` of 1,000 steps on 8 elements: time over the value's",
         ratio([&] { jvp(end, constants, direction); }, [&] { end(constants); }), 4);

  const auto path = [](const Tensor& at) { return stack(swing(at, 8, 1000, true)); };
  report("`jacobian` of that whole path in 4 constants: time over the value's",
         ratio([&] { jacobian(path, constants); }, [&] { path(constants); }), 12);

  const auto long_run = [](const Tensor& at) { return swing(at, 64, 50'000, false)[0]; };
  report("`jvp` of 50,000 steps on 64 elements: MiB",
         memory_of([&] { jvp(long_run, constants, direction); }), 20);

  report("a 5,000 x 3 `jacobian` through a user's op: time over the built-in op's",
         ratio(tall_jacobian(own_softplus), tall_jacobian(softplus)), 4);
  return all_limits_met() ? 0 : 1;
}

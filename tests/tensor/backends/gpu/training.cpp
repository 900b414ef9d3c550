#include <spool/train/metrics.hpp>
#include <spool/train/resume.hpp>

#include "on_gpu.hpp"

namespace {

struct Task {
  std::string name;
  nn::Sequential model;
  Tensor x;
};

template <class Layer>
struct LastStep {
  Layer layer{5, 8, {.num_layers = 2, .batch_first = true, .dropout = 0.2}};
  SPOOL_FIELDS(layer)

  Tensor operator()(const Tensor& x) const { return select(layer(x).output, 1, -1); }
};

Tensor over_time(const Tensor& x) { return mean(x, 1); }

Task perceptron() {
  return {"MLP",
          {nn::GeluLayer(5, 16, {.normalize = true, .dropout = 0.2}), nn::Linear(16, 3)},
          randn({6, 5})};
}

Task convolutional() {
  using namespace nn;
  return {"CNN",
          {Conv2d(2, 4, 3, {.padding = 1, .bias = false}), BatchNorm2d(4), relu, MaxPool2d(2),
           Conv2d(4, 4, 3, {.padding = 1, .groups = 4}), AvgPool2d(2), Dropout(0.2), Flatten(),
           Linear(16, 3)},
          randn({6, 2, 8, 8})};
}

/// Each sorts six examples into three classes. The transformer is long enough for attention's own
/// op.
std::vector<Task> tasks() {
  using namespace nn;
  return {
      perceptron(),
      convolutional(),
      {"LSTM", {LastStep<LSTM>{}, Linear(8, 3)}, randn({6, 4, 5})},
      {"GRU", {LastStep<GRU>{}, Linear(8, 3)}, randn({6, 4, 5})},
      {"transformer",
       {Embedding(20, 8),
        TransformerEncoderLayer(8, 2, {.dim_feedforward = 16, .dropout = 0.1, .batch_first = true}),
        over_time, Linear(8, 3)},
       randint(20, {6, 70})}};
}

/// Trains a copy for five steps. After the first two, the device must need nothing of the CPU, but
/// a GPU compiles bundles until the steps have repeated themselves from one sweep to the next.
nn::Sequential trained(const Task& task, auto optimizer, Device device) {
  const bool bundles = device != Device::cpu() && OnGpu::backend_of(device).queue().offer().is_gpu;
  const nn::Sequential model = nn::to(nn::clone(task.model), device);
  const Tensor x = to(task.x, device), labels = to(arange(6) / 2 > 1, DType::i64);
  DeviceStatistics warm;
  manual_seed(1);
  for (int step = 0; step < 5; ++step) {
    if (step == (bundles ? 4 : 2)) warm = device.statistics();
    optimizer.options.lr *= 0.9;
    optimizer.step(model, backward(cross_entropy(model(x), labels)));
  }
  BOOST_TEST(device.statistics().downloads == warm.downloads);
  BOOST_TEST(device.statistics().host_fallbacks == warm.host_fallbacks);
  BOOST_TEST(device.statistics().compilations == warm.compilations);
  return model;
}

void check_beside_cpu(const Task& task, const auto& optimizer, Device device) {
  BOOST_TEST_INFO_SCOPE(task.name);
  const nn::Sequential expected = trained(task, optimizer, Device::cpu());
  BOOST_TEST(!same_state(expected, task.model, 1e-2));
  BOOST_TEST(same_state(trained(task, optimizer, device), expected, 1e-4));
}

/// With a smaller `eps`, Adam makes full steps of the rounding errors in a gradient that is zero.
const optim::AdamW steady({.lr = 0.01, .eps = 1e-3});

}  // namespace

BOOST_FIXTURE_TEST_SUITE(training, OnGpu)

BOOST_AUTO_TEST_CASE(each_kind_of_model_trains_as_on_the_cpu_and_stays_on_the_device) {
  for (const Task& task : tasks()) check_beside_cpu(task, steady, unworn());
}

BOOST_AUTO_TEST_CASE(so_does_one_whose_launches_are_bundled) {
  check_beside_cpu(convolutional(), steady, watched(true));
}

BOOST_AUTO_TEST_CASE(so_does_each_optimizer) {
  using namespace optim;
  const Task task = perceptron();
  check_beside_cpu(task, SGD({.lr = 0.1}), unworn());
  check_beside_cpu(task, SGD({.lr = 0.1, .momentum = 0.9, .nesterov = true}), unworn());
  check_beside_cpu(task, Adam({.lr = 0.01, .eps = 1e-3, .weight_decay = 0.1, .amsgrad = true}),
                   unworn());
  check_beside_cpu(task, RMSprop({.eps = 1e-2}), unworn());
  check_beside_cpu(task, RMSprop({.eps = 1e-2, .momentum = 0.5, .centered = true}), unworn());
  check_beside_cpu(task, Adagrad({.eps = 1e-3}), unworn());
}

BOOST_AUTO_TEST_CASE(a_device_without_f64_and_with_small_groups_trains_and_refuses_only_f64) {
  const Device modest = variant([](auto& limits) {
    limits.has_f64 = false;
    limits.group_size = 16;
  });
  check_beside_cpu(convolutional(), steady, modest);
  {
    const DefaultDevice there(modest);
    const nn::Linear layer(2, 2);
    optim::Adam adam;
    save_training({layer, adam}, folder / "run");
    load_training({layer, adam}, folder / "run");
    MetricLog(folder / "log").histogram("weight", layer.weight, 0);
  }
  CHECK_ERROR(to(ones({2}, DType::f64), modest), "variant", "has no f64");
  CHECK_ERROR(to(to(ones({2}), modest), DType::f64), "variant", "has no f64");
}

BOOST_AUTO_TEST_CASE(clipping_waits_once) {
  const Task task = perceptron();
  Gradients here = backward(sum(square(task.model(task.x))), task.model);
  manual_seed(0);
  const Task moved = perceptron();
  nn::to(moved.model, chosen);
  Gradients there = backward(sum(square(moved.model(moved.x))), moved.model);
  const auto before = chosen.statistics().downloads;
  BOOST_TEST(optim::clip_grad_norm(there, 1) == optim::clip_grad_norm(here, 1),
             boost::test_tools::tolerance(1e-5));
  BOOST_TEST(chosen.statistics().downloads == before + 1);
}

BOOST_AUTO_TEST_CASE(checkpoint_downloads_nothing_and_still_sees_a_change) {
  const Tensor x = track(put(randn({5})));
  Tensor factor = put(rand({5}));
  const auto f = [&](const Tensor& y) { return sum(sin(y) * (2 * factor)); };
  const DeviceStatistics before = chosen.statistics();
  const Tensor gradient = grad(checkpoint(f, x), x);
  BOOST_TEST(chosen.statistics().downloads == before.downloads);
  BOOST_TEST(chosen.statistics().host_fallbacks == before.host_fallbacks);
  BOOST_TEST(close(gradient, 2 * cos(x) * factor));

  const Tensor y = checkpoint(f, x);
  factor = factor + 1;
  CHECK_ERROR(sum(grad(y, x)).item(), "checkpoint", "another result");
}

BOOST_AUTO_TEST_CASE(a_run_resumes_on_another_device) {
  const Task task = perceptron();
  const auto leg = [&](Device device, int steps, bool resumes) {
    const nn::Sequential model = nn::to(nn::clone(task.model), device);
    optim::AdamW adam = steady;
    manual_seed(1);
    if (resumes) load_training({model, adam}, folder / "run");
    for (int step = 0; step < steps; ++step)
      adam.step(model, backward(mean(square(model(task.x)))));
    save_training({model, adam}, folder / "run");
    return model;
  };
  leg(Device::cpu(), 2, false);
  leg(chosen, 2, true);
  const nn::Sequential travelled = leg(Device::cpu(), 2, true);
  BOOST_TEST(same_state(travelled, leg(Device::cpu(), 6, false), 1e-4));
}

BOOST_AUTO_TEST_SUITE_END()

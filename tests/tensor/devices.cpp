#include <spool/autograd/xtensor.hpp>

#include "borrowed_backend.hpp"
#include "op_table.hpp"

namespace {

/// What the reference does while `work` runs.
DeviceStatistics counted(const std::function<void()>& work) {
  const DeviceStatistics before = Device::reference().statistics();
  work();
  const DeviceStatistics after = Device::reference().statistics();
  return {after.launches - before.launches, after.uploads - before.uploads,
          after.downloads - before.downloads, after.host_fallbacks - before.host_fallbacks};
}

struct Classifier {
  nn::Embedding embed{9, 4};
  nn::TransformerEncoderLayer block{4, 2, {.dim_feedforward = 6, .dropout = 0.1}};
  nn::LSTM lstm{4, 4};
  nn::Sequential head{nn::Conv2d(1, 2, 2), nn::BatchNorm2d(2), relu,
                      nn::MaxPool2d(2),    nn::Flatten(),      nn::Linear(2, 3)};
  SPOOL_FIELDS(embed, block, lstm, head)

  Tensor loss() const {
    const Tensor hidden = lstm(block(embed(tensor({{1, 2}, {8, 2}, {0, 5}})))).output;
    return cross_entropy(head(unsqueeze(transpose(hidden, 0, 1), 1)), tensor({2, 0}));
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(devices_and_moves, OnCpu)

BOOST_AUTO_TEST_CASE(devices_have_names_and_a_missing_one_lists_them) {
  for (const Device device : devices()) BOOST_TEST(Device::named(text_of(device)) == device);
  BOOST_TEST(text_of(Device::cpu()) == "cpu");
  BOOST_TEST(text_of(Device::reference()) == "reference");
  BOOST_TEST(Device::best() != Device::reference());
  CHECK_ERROR(Device::named("tpu"), "\"tpu\"", "cpu, reference");
  CHECK_ERROR(Device::cuda(99), "cuda:99", "cpu, reference");
  for (const std::string driver : {"cuda", "opencl"}) {
    const auto is_its = [&](Device device) { return text_of(device).starts_with(driver); };
    if (std::ranges::none_of(devices(), is_its)) CHECK_ERROR(Device::named(driver), "install");
  }
}

BOOST_AUTO_TEST_CASE(new_and_loaded_tensors_go_to_the_default_device) {
  const Tensor on_cpu = randn({2, 3});
  io::save_safetensors(folder / "x.safetensors", {{"x", to(on_cpu, Device::reference())}});
  io::save_safetensors(folder / "y.safetensors", {{"x", on_cpu}});
  BOOST_TEST(read(folder / "x.safetensors") == read(folder / "y.safetensors"));
  {
    const DefaultDevice there(Device::reference());
    for (const Tensor& x : {zeros({2}), tensor({1, 2}), randn({2}), arange(3), eye(2), randperm(3),
                            nn::Linear(2, 2).weight.value(),
                            io::load_safetensors(folder / "x.safetensors").tensors.at("x")})
      BOOST_TEST(x.device() == Device::reference());
    BOOST_TEST(zeros_like(on_cpu).device() == Device::cpu());
  }
  BOOST_TEST(zeros({}).device() == Device::cpu());
}

BOOST_AUTO_TEST_CASE(one_seed_gives_the_same_numbers_on_every_device) {
  const auto draws = [](Device device) {
    const DefaultDevice there(device);
    manual_seed(5);
    return Tensors{rand({99}),   nn::Linear(30, 30).weight, randint(1000, {99}),
                   randperm(99), dropout(ones({99}), 0.5),  randn({99})};
  };
  const Tensors here = draws(Device::cpu()), there = draws(Device::reference());
  for (std::size_t k = 0; k < 5; ++k) BOOST_TEST(same(there[k], here[k]));
  BOOST_TEST(close(there[5], here[5]));
}

BOOST_AUTO_TEST_CASE(a_gradient_comes_back_across_a_move) {
  const Tensor x = track(tensor({1.0, 2.0}));
  const Tensor slope = grad(sum(pow(to(x, Device::reference()), 3)), x, {.create_graph = true});
  BOOST_TEST(slope.device() == Device::cpu());
  BOOST_TEST(close(slope, tensor({3.0, 12.0})));
  BOOST_TEST(close(grad(sum(slope), x), tensor({6.0, 12.0})));
}

BOOST_AUTO_TEST_CASE(only_untracked_tensors_on_the_cpu_move_by_themselves) {
  BorrowedBackend other("other");
  const Tensor here = ones({2, 2}), there = to(here, Device::reference()),
               elsewhere = to(here, other.device());
  for (const auto& op : std::vector<std::function<Tensor(const Tensor&, const Tensor&)>>{
           [](auto& a, auto& b) { return a + b; }, [](auto& a, auto& b) { return matmul(a, b); },
           [](auto& a, auto& b) { return cat({a, b}); },
           [](auto& a, auto& b) { return where(a > 0, a, b); },
           [](auto& a, auto& b) { return linear(a, b); },
           [](auto& a, auto& b) { return mse_loss(a, b); }}) {
    BOOST_TEST(op(here, there).device() == Device::reference());
    BOOST_TEST(op(there, here).device() == Device::reference());
    CHECK_ERROR(op(track(here), there), "tracked", "cpu", "reference", "to(x, device)");
    CHECK_ERROR(op(there, elsewhere), "other", "reference", "to(x, device)");
  }
}

BOOST_AUTO_TEST_CASE(every_op_stays_on_the_device_of_its_operands) {
  const Tensor x = track(randn({3, 3})), y = track(randn({3, 3})),
               p = track(0.1 + 0.8 * rand({3, 3}));
  const Device device = Device::reference();
  for (const OpCheck& check : op_checks) {
    BOOST_TEST_INFO_SCOPE(check.call);
    for (const Tensor& result : check.run(to(x, device), to(y, device), to(p, device))) {
      BOOST_TEST(result.device() == device);
      if (result.tracked()) static_cast<void>(backward(sum(result), {.retain = true}));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_model_on_the_cpu_ignores_the_default_device) {
  const nn::Sequential model{nn::TransformerEncoderLayer(4, 2), nn::BatchNorm1d(2),
                             nn::GRUCell(4, 2)};
  const Tensor x = randn({3, 2, 4});
  optim::Adam adam;
  const DefaultDevice there(Device::reference());
  BOOST_TEST(counted([&] { adam.step(model, backward(mean(model(x)))); }).launches == 0);
}

BOOST_AUTO_TEST_CASE(training_moves_with_its_optimizer_and_then_downloads_nothing) {
  const Classifier staying, moving = nn::clone(staying);
  optim::AdamW first({.lr = 0.01, .eps = 1e-3}), second = first;
  const auto step = [](const Classifier& model, optim::AdamW& adam, int seed) {
    manual_seed(seed);
    adam.step(model, backward(model.loss()));
  };
  for (int seed = 0; seed < 4; ++seed) step(staying, first, seed);
  step(moving, second, 0);
  nn::to(moving, Device::reference());
  step(moving, second, 1);
  const DeviceStatistics work = counted([&] { step(moving, second, 2); });
  BOOST_TEST(work.launches > 100);
  BOOST_TEST(work.downloads == 0);
  BOOST_TEST(work.host_fallbacks == 0);
  BOOST_TEST(moving.embed.weight.value().device() == Device::reference());
  nn::to(moving, Device::cpu());
  step(moving, second, 3);
  BOOST_TEST(same_state(moving, staying, 1e-3));
}

BOOST_AUTO_TEST_CASE(a_model_keeps_its_device_through_a_load) {
  const nn::Linear saved(3, 2), loaded = nn::to(nn::Linear(3, 2), Device::reference());
  nn::save(saved, folder / "layer.safetensors");
  nn::load(loaded, folder / "layer.safetensors");
  BOOST_TEST(loaded.weight.value().device() == Device::reference());
  BOOST_TEST(same_state(loaded, saved));
}

BOOST_AUTO_TEST_CASE(an_average_may_be_kept_on_another_device) {
  const Parameter average(zeros({2})), trained(to(ones({2}), Device::reference()));
  nn::blend(average, trained, 0.25);
  BOOST_TEST(average.value().device() == Device::cpu());
  BOOST_TEST(same(average, full({2}, 0.25)));
}

BOOST_AUTO_TEST_CASE(statistics_count_copies_and_what_is_left_to_the_cpu) {
  Tensor x;
  BOOST_TEST(counted([&] { x = to(full({3}, 0.5), Device::reference()); }).uploads == 1);
  BOOST_TEST(counted([&] { x = x * x; }).launches == 1);
  BOOST_TEST(counted([&] { BOOST_TEST(x.to_vector<float>()[2] == 0.25); }).downloads == 1);
  BOOST_TEST(counted([&] { x = bernoulli(x); }).host_fallbacks == 1);
}

BOOST_AUTO_TEST_CASE(an_op_that_reads_elements_works_by_a_download) {
  const auto cube = [](const Tensor& x) {
    return record("cube", map_xtensor([](const auto& a) { return a * a * a; }, x),
                  wrt(x, [x](const Tensor& dy) {
                    std::vector<float> slopes = x.to_vector<float>();
                    for (float& slope : slopes) slope *= 3 * slope;
                    return tensor(slopes) * tensor(dy.to_vector<float>());
                  }));
  };
  const Tensor x = track(to(tensor({1.0, 2.0}), Device::reference())), y = cube(x),
               slope = grad(sum(y), x);
  BOOST_TEST(y.device() == Device::reference());
  BOOST_TEST(slope.device() == Device::reference());
  BOOST_TEST(same(stack({y, slope}), tensor({{1, 8}, {3, 12}})));
}

BOOST_AUTO_TEST_CASE(an_array_that_is_given_up_is_not_copied) {
  xt::xarray<float> array{{1, 2}, {3, 4}};
  const float* elements = array.data();
  BOOST_TEST(as_xtensor<float>(from_xtensor(array)).data() != elements);
  const Tensor x = from_xtensor(std::move(array));
  BOOST_TEST(as_xtensor<float>(x).data() == elements);
  BOOST_TEST(same(transpose(x) + 1, tensor({{2, 4}, {3, 5}})));
}

BOOST_AUTO_TEST_CASE(guards_may_end_in_any_order) {
  const auto check = []<class Guard>(const auto& read, auto first, auto second) {
    const auto before = read();
    auto older = std::make_unique<Guard>(first), newer = std::make_unique<Guard>(second);
    older.reset();
    BOOST_TEST(read() == second);
    newer.reset();
    BOOST_TEST(read() == before);
  };
  check.operator()<DefaultDevice>(default_device, Device::reference(), Device::reference());
  check.operator()<DefaultDType>(default_dtype, DType::f64, DType::f64);
  auto paused = std::make_unique<NoGrad>(), still_paused = std::make_unique<NoGrad>();
  paused.reset();
  BOOST_TEST(!is_recording());
  still_paused.reset();
  BOOST_TEST(is_recording());
}

BOOST_AUTO_TEST_SUITE_END()

#include <spool/train/metrics.hpp>
#include <spool/train/progress.hpp>
#include <spool/train/resume.hpp>

#include "support.hpp"

namespace {

struct Run {
  nn::Sequential model{nn::GeluLayer(3, 8, {.dropout = 0.3}), nn::BatchNorm1d(8), nn::Linear(8, 1)};
  optim::Adam adam;
  optim::Schedule schedule = optim::cosine(0.01, 100);
  Batches batches{30, 8};

  Training state() { return {model, adam, &schedule, &batches}; }

  void until(Size step) {
    while (batches.position < step) {
      const Tensor x = sin(reshape(arange(90), {30, 3}))[batches.next()];
      adam.options.lr = schedule.next();
      adam.step(model, backward(mse_loss(model(x), sum(x, 1, {.keepdim = true}))));
    }
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(training, Fixture)

BOOST_AUTO_TEST_CASE(a_resumed_run_equals_the_unbroken_one) {
  Run unbroken;
  unbroken.until(50);
  save_training(unbroken.state(), folder / "run");
  unbroken.until(100);
  Run resumed;
  load_training(resumed.state(), folder / "run");
  resumed.until(100);
  BOOST_TEST(same_state(unbroken.model, resumed.model));
}

BOOST_AUTO_TEST_CASE(another_kind_of_run_is_refused_and_left_alone) {
  Run saved, other;
  saved.until(2);
  save_training(saved.state(), folder / "run");
  const nn::Sequential before = nn::clone(other.model);
  optim::SGD sgd;
  CHECK_ERROR(load_training({other.model, sgd, &other.schedule, &other.batches}, folder / "run"),
              "Adam", "SGD");
  CHECK_ERROR(load_training({other.model, other.adam, nullptr, &other.batches}, folder / "run"),
              "schedule");
  other.batches = Batches(30, 4);
  CHECK_ERROR(load_training(other.state(), folder / "run"), "batches of 8", "batches of 4");
  BOOST_TEST(same_state(other.model, before));
}

// Both files hold a Linear(2, 1) of ones after one step of SGD, at 0.5 with a momentum of 0.5, on
// a gradient of 1 throughout. Never write them again.
BOOST_AUTO_TEST_CASE(files_of_format_1_still_load) {
  const std::filesystem::path data = SPOOL_SOURCE_DIR "/tests/data";
  const nn::Linear model(2, 1), resumed(2, 1);
  nn::load(model, data / "model-v1.safetensors");
  BOOST_TEST(same(model.weight, full({1, 2}, 0.5)));
  optim::SGD sgd({.momentum = 0.5});
  optim::Schedule schedule = optim::constant(0.5);
  Batches batches(4, 2);
  load_training({resumed, sgd, &schedule, &batches}, data / "training-v1.safetensors");
  sgd.step(resumed, backward(sum(resumed(ones({2})))));
  BOOST_TEST(same(resumed.weight, full({1, 2}, -0.25)));
  BOOST_TEST(
      (schedule.position == 1 && batches.position == 1 && default_generator() == Generator(7, 3)));
}

BOOST_AUTO_TEST_CASE(each_epoch_deals_every_example_once_in_a_new_order) {
  Batches batches(10, 4);
  const Tensor first = cat({batches.next(), batches.next(), batches.next()}),
               second = cat({batches.next(), batches.next(), batches.next()});
  BOOST_TEST(same(sort(stack({first, second})).values, stack({arange(10), arange(10)})));
  BOOST_TEST(!same(first, second));
  BOOST_TEST(Batches(10, 4, {.drop_last = true}).per_epoch() == 2);
  CHECK_ERROR(Batches(3, 4, {.drop_last = true}), "no batch");
}

BOOST_AUTO_TEST_CASE(padding_gives_values_and_lengths) {
  const auto [values, lengths] = pad_sequences({tensor({1}), tensor({2, 3})}, {.value = -1});
  BOOST_TEST(same(values, tensor({{1, 2}, {-1, 3}})));
  BOOST_TEST(same(lengths, tensor({1, 2})));
}

BOOST_AUTO_TEST_CASE(progress_off_a_terminal_is_ten_plain_lines) {
  std::ostringstream stream;
  ProgressBar bar("a\nb\x1b", 200, 0, stream);
  for (int step = 0; step < 200; ++step) bar.advance("note");
  BOOST_TEST(std::ranges::count_if(stream.str(), [](char c) { return c < ' '; }) == 10);
  BOOST_TEST(mentions(stream.str(), {"200/200", "/s, 0:00 left, note"}));
}

// scripts/check-pytorch reads a log with TensorBoard itself.
BOOST_AUTO_TEST_CASE(a_metric_log_is_flushed_and_refuses_what_would_spoil_it) {
  using namespace std::string_literals;
  MetricLog log(folder / "new/logs");
  log.scalar("loss", 1, 5);
  const std::string written = read(log.path());
  BOOST_TEST(mentions(written, {"brain.Event:2", "\x0a\x04loss\x15\0\0\x80\x3f"s}));
  CHECK_ERROR(log.scalar("\xff", 1, 6), "UTF-8");
  CHECK_ERROR(log.histogram("w", tensor({inf}), 6), "finite");
  BOOST_TEST(read(log.path()) == written);
}

BOOST_AUTO_TEST_CASE(batches_are_independent_of_data_drawn_under_the_same_seed) {
  const Tensor x = rand({10'000});
  Batches batches(10'000, 1000);
  for (int i = 0; i < 10; ++i) BOOST_TEST(std::abs(mean(x[batches.next()]).item() - 0.5) < 0.04);
}

BOOST_AUTO_TEST_CASE(a_model_can_take_its_weights_from_a_saved_run) {
  const nn::Linear model(2, 2), other(2, 2);
  optim::SGD sgd;
  save_training({model, sgd}, folder / "run");
  CHECK_ERROR(nn::load(other, folder / "run"), "load_training");
  const auto under_model = [](const std::string& name) {
    return name.starts_with("model.") ? std::optional(name.substr(6)) : std::nullopt;
  };
  nn::load(other, folder / "run", {.rename = under_model});
  BOOST_TEST(same_state(model, other));
}

BOOST_AUTO_TEST_CASE(loading_one_model_leaves_the_optimizers_state_of_another) {
  const std::array models{nn::Linear(2, 2), nn::Linear(2, 2)};
  const auto train = [](const auto& pair, optim::Adam& adam, double input) {
    adam.step(pair, backward(sum(square(pair[1](pair[0](full({2}, input)))))));
  };
  optim::Adam unbroken({.lr = 0.1}), resumed;
  train(models, unbroken, 1);
  const auto loaded = nn::clone(models);
  for (const int k : {0, 1}) {
    save_training({models[k], unbroken}, folder / "run.safetensors");
    load_training({loaded[k], resumed}, folder / "run.safetensors");
  }
  train(models, unbroken, -3);
  train(loaded, resumed, -3);
  BOOST_TEST(same_state(loaded, models));
}

BOOST_AUTO_TEST_CASE(a_log_marks_a_restart_only_where_it_goes_back) {
  // In TensorBoard's event.proto: the step, then a session log whose status is START.
  const auto marks_step = [](const MetricLog& log, char step) {
    return read(log.path()).find(std::string{'\x10', step, '\x3a', '\x02', '\x08', '\x01'}) !=
           std::string::npos;
  };
  const auto run = [&](Size first, Size last) {
    MetricLog log(folder);
    log.scalar("width", 64, 0);
    log.scalar("by epoch", 1, 1);
    for (Size step = first; step <= last; ++step) log.scalar("loss", 1, step);
    std::vector<int> marked;
    for (char step = 0; step < 12; ++step) {
      if (marks_step(log, step)) marked.push_back(step);
    }
    return marked;
  };
  BOOST_TEST(run(0, 5).empty());
  write("events.out.tfevents.cut",
        std::string("\x09\0\0\0\0\0\0\0????\xff\xff\xff\xff\xff\xff\xff\xff\xff????\x01", 26));
  BOOST_TEST(run(3, 7) == std::vector{3});
  BOOST_TEST(run(8, 9).empty());

  MetricLog resumed(folder);
  resumed.scalar("before the mark", 1, 9);
  resumed.scalar("loss", 1, 9);
  const std::string events = read(resumed.path());
  BOOST_TEST(events.find("before the mark") < events.rfind("before the mark"));
}

BOOST_AUTO_TEST_CASE(batches_follow_the_seed_unless_they_have_their_own) {
  const auto order = [](std::uint64_t seed, const BatchOptions& options = {}) {
    manual_seed(seed);
    return Batches(10, 10, options).next();
  };
  BOOST_TEST(same(order(1), order(1)));
  BOOST_TEST(!same(order(1), order(2)));
  BOOST_TEST(same(order(1, {.seed = 5}), order(2, {.seed = 5})));
}

BOOST_AUTO_TEST_CASE(a_resumed_run_goes_on_in_its_own_order) {
  Run saved;
  saved.until(1);
  save_training(saved.state(), folder / "run");
  manual_seed(1);
  Run resumed;
  load_training(resumed.state(), folder / "run");
  BOOST_TEST(same(resumed.batches.next(), saved.batches.next()));
  resumed.batches = Batches(30, 8, {.seed = 1});
  CHECK_ERROR(load_training(resumed.state(), folder / "run"), "seed 0", "seed 1");
}

BOOST_AUTO_TEST_SUITE_END()

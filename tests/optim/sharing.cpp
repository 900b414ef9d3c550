#include <spool/train/resume.hpp>

#include "support.hpp"

namespace {

/// Needs no random numbers, so that a file from long ago can be held to it.
struct SharedRun {
  SharedRun() {
    for (const auto& [path, w] : nn::named_parameters(model))
      w.assign(sin(reshape(arange(w.numel()), w.shape()) + 1));
    all.use(muon, model.layers[0], [](const Parameter& w) { return w.rank() == 2; });
    all.use(adafactor, model.layers[2]);
  }

  Tensor loss() const { return mean(square(model(cos(reshape(arange(12), {4, 3}))) - 1)); }
  void steps(int count) {
    while (count-- > 0) all.step(model, backward(loss()));
  }

  nn::Sequential model{nn::Linear(3, 4), tanh, nn::Linear(4, 2)};
  optim::AdamW adam{{.lr = 0.01}};
  optim::Muon muon{{.lr = 0.02}};
  optim::Adafactor adafactor;
  optim::Combined all{adam};
};

const std::filesystem::path pinned_files = SPOOL_SOURCE_DIR "/tests/data";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(sharing, Fixture)

BOOST_AUTO_TEST_CASE(combined_optimizers_step_as_they_would_apart) {
  SharedRun together, apart;
  together.steps(3);
  const auto& first = apart.model.layers[0].as<nn::Linear>();
  for (int step = 0; step < 3; ++step) {
    const Gradients gradients = backward(apart.loss());
    static_cast<void>(apart.muon.update(first.weight, gradients));
    static_cast<void>(apart.adam.update(first.bias, gradients));
    static_cast<void>(apart.adafactor.update(apart.model.layers[2], gradients));
  }
  BOOST_TEST(same_state(together.model, apart.model));
  together.all.set_learning_rate(0);
  together.all.set_learning_rate(0.5);
  BOOST_TEST(together.muon.options.lr == 1);
  BOOST_TEST(together.all.update(together.model, backward(sum(together.model.layers[0](ones({3})))))
                 .unused.size() == 2);
}

BOOST_AUTO_TEST_CASE(an_edited_rate_keeps_its_new_proportion) {
  SharedRun run;
  run.muon.options.lr = 0.04;
  run.all.set_learning_rate(0.25);
  BOOST_TEST(run.muon.options.lr == 1);
}

BOOST_AUTO_TEST_CASE(an_optimizer_that_has_stepped_brings_its_state_along) {
  SharedRun alone, wrapped;
  for (SharedRun* run : {&alone, &wrapped}) run->adam.step(run->model, backward(run->loss()));
  alone.adam.step(alone.model, backward(alone.loss()));
  optim::Combined(wrapped.adam).step(wrapped.model, backward(wrapped.loss()));
  BOOST_TEST(same_state(wrapped.model, alone.model));
}

BOOST_AUTO_TEST_CASE(a_file_with_too_little_or_too_much_state_is_refused) {
  SharedRun run;
  io::Archive file = io::load_safetensors(pinned_files / "training-v2.safetensors");
  file.tensors["optimizer.2.weight.2"] = ones({2, 4});
  io::save_safetensors(folder / "more", file.tensors, file.metadata);
  CHECK_ERROR(load_training({run.model, run.all}, folder / "more"), "2.weight.2", "no place");
  file.tensors.erase("optimizer.2.weight.0");
  io::save_safetensors(folder / "less", file.tensors, file.metadata);
  CHECK_ERROR(load_training({run.model, run.all}, folder / "less"), "no optimizer.2.weight.0");
}

BOOST_AUTO_TEST_CASE(if_one_of_them_throws_nothing_has_changed) {
  SharedRun run, unbroken;
  run.steps(1);
  run.adam.options.eps = -1;
  CHECK_ERROR(run.steps(1), "AdamW", "eps");
  run.adam.options.eps = unbroken.adam.options.eps;
  run.steps(1);
  unbroken.steps(2);
  BOOST_TEST(same_state(run.model, unbroken.model));
  CHECK_ERROR(run.muon.step(run.model, backward(run.loss())), "Muon", "[4]", "Combined");
}

BOOST_AUTO_TEST_CASE(they_share_one_checkpoint_whose_state_has_any_shape) {
  SharedRun unbroken, resumed, other;
  unbroken.steps(2);
  unbroken.muon.options.lr = 0.03;
  save_training({unbroken.model, unbroken.all}, folder / "run");
  BOOST_TEST(io::load_safetensors(folder / "run").tensors.at("optimizer.2.weight.1").shape() ==
             Shape(1, 4));
  load_training({resumed.model, resumed.all}, folder / "run");
  unbroken.steps(2);
  resumed.steps(2);
  BOOST_TEST(same_state(resumed.model, unbroken.model));
  other.all.use(other.muon, other.model.layers[2].as<nn::Linear>().weight);
  CHECK_ERROR(load_training({other.model, other.all}, folder / "run"), "2.weight", "another");
  CHECK_ERROR(load_training({other.model, other.adam}, folder / "run"), "AdamW+Muon+Adafactor");
}

BOOST_AUTO_TEST_CASE(lbfgs_resumes_with_its_history) {
  const SharedRun unbroken, resumed;
  optim::LBFGS first({.max_iter = 3}), second = first;
  first.step(unbroken.model, [&] { return unbroken.loss(); });
  save_training({unbroken.model, first}, folder / "run");
  load_training({resumed.model, second}, folder / "run");
  BOOST_TEST(second.step(resumed.model, [&] { return resumed.loss(); }) ==
             first.step(unbroken.model, [&] { return unbroken.loss(); }));
}

// The files hold a SharedRun after two steps, and after three iterations of LBFGS. Never write them
// again.
BOOST_AUTO_TEST_CASE(files_of_format_2_still_load) {
  SharedRun unbroken, resumed;
  load_training({resumed.model, resumed.all}, pinned_files / "training-v2.safetensors");
  resumed.steps(2);
  unbroken.steps(4);
  BOOST_TEST(same_state(resumed.model, unbroken.model, 1e-3));

  const SharedRun whole, loaded;
  optim::LBFGS first({.max_iter = 5}), second({.max_iter = 2});
  load_training({loaded.model, second}, pinned_files / "lbfgs-v2.safetensors");
  first.step(whole.model, [&] { return whole.loss(); });
  second.step(loaded.model, [&] { return loaded.loss(); });
  BOOST_TEST(same_state(loaded.model, whole.model, 1e-3));
}

BOOST_AUTO_TEST_CASE(an_adjustment_follows_a_parameter_that_is_tied) {
  std::vector model{Parameter(ones({1})), Parameter(ones({1}))};
  optim::SGD sgd({.lr = 1});
  sgd.adjust(model[1], [](auto& options) { options.lr = 0; });
  nn::tie(model[0], model[1]);
  sgd.step(model, backward(sum(model[0] + model[1])));
  BOOST_TEST(model[1].item() == 1);
}

BOOST_AUTO_TEST_CASE(adjustments_do_not_pile_up_without_end) {
  const Parameter w(ones({1}));
  optim::SGD sgd;
  const auto adjust_at_each_step = [&] {
    for (int step = 0; step < 100; ++step) {
      sgd.adjust(w, [step](auto& options) { options.lr = step; });
      sgd.step(w, backward(sum(w)));
    }
  };
  CHECK_ERROR(adjust_at_each_step(), "adjust once");
}

BOOST_AUTO_TEST_CASE(a_member_of_combined_saves_its_own_state) {
  SharedRun run;
  run.steps(3);
  save_training({run.model, run.adam}, folder / "run");
  BOOST_TEST(io::load(folder / "run").tensors.at("optimizer.0.bias.steps").item() == 3);
}

BOOST_AUTO_TEST_CASE(a_run_that_lacks_any_tensor_is_refused) {
  const auto each_is_needed = [&](const auto& run) {
    save_training(run, folder / "run");
    const io::Archive whole = io::load(folder / "run");
    for (const auto& [name, value] : whole.tensors) {
      io::TensorMap rest = whole.tensors;
      rest.erase(name);
      io::save_safetensors(folder / "cut", rest, whole.metadata);
      CHECK_ERROR(load_training(run, folder / "cut"), "cut");
    }
  };
  SharedRun run;
  run.steps(2);
  each_is_needed(Training{run.model, run.all});
  optim::SGD sgd({.momentum = 0.9});
  sgd.step(run.model, backward(run.loss()));
  each_is_needed(Training{run.model, sgd});
  optim::LBFGS lbfgs;
  lbfgs.step(run.model, [&] { return run.loss(); });
  each_is_needed(LBFGSTraining{run.model, lbfgs});
}

BOOST_AUTO_TEST_CASE(a_tiny_epsilon_does_not_underflow) {
  const Parameter still(ones({1}));
  optim::Adam({.eps = 1e-50}).step(still, backward(sum(0 * still)));
  optim::RMSprop({.eps = 1e-50}).step(still, backward(sum(0 * still)));
  BOOST_TEST(still.item() == 1);
  const Parameter w(ones({2, 2}));
  optim::Adafactor({.eps1 = 1e-30}).step(w, backward(sum(w * tensor({{1.0, 2.0}, {0.0, 0.0}}))));
  BOOST_TEST(close(w, tensor({{0.99, 0.99}, {1.0, 1.0}})));
}

BOOST_AUTO_TEST_SUITE_END()

#include "support.hpp"

namespace {

/// From 1, after the gradients 1 and then 2.
Tensor after_two_steps(optim::Optimizer&& optimizer) {
  const Parameter w(ones({}, DType::f64));
  for (const int gradient : {1, 2}) optimizer.step(w, backward(w * gradient));
  return w;
}

struct SignOptions {
  double lr = 0.25;
  bool fails = false;
};

struct SignMomentum : optim::Rule<SignOptions, 1> {
  SignMomentum() : Rule("SignMomentum", {}) {}

  void advance(const optim::Update& update, const SignOptions& own) const override {
    if (own.fails) throw Error("planted");
    update.state[0] += update.gradient;
    update.value -= own.lr * sign(update.state[0]);
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(optimizers, Fixture)

BOOST_AUTO_TEST_CASE(each_follows_its_formula) {
  using namespace optim;
  const auto gives = [](Optimizer&& optimizer, double value) {
    return close(after_two_steps(std::move(optimizer)), tensor(value), 1e-6);
  };
  const double adam_second = (0.29 / 0.19) / std::sqrt(0.004999 / 0.001999);
  BOOST_TEST(gives(SGD({.lr = 0.1, .momentum = 0.5}), 1 - 0.1 - 0.25));
  BOOST_TEST(gives(SGD({.lr = 0.1, .momentum = 0.5, .nesterov = true}), 1 - 0.15 - 0.325));
  BOOST_TEST(gives(Adam({.lr = 0.1}), 0.9 - 0.1 * adam_second));
  BOOST_TEST(gives(AdamW({.lr = 0.1}), (0.999 - 0.1) * 0.999 - 0.1 * adam_second));
  BOOST_TEST(gives(RMSprop(), 0.9 - 0.02 / std::sqrt(0.0499)));
  BOOST_TEST(gives(Adagrad(), 0.99 - 0.02 / std::sqrt(5)));
  BOOST_TEST(gives(SignMomentum(), 0.5));
  CHECK_ERROR(Adam({.betas = {0.9, 1}}), "betas[1]");
}

BOOST_AUTO_TEST_CASE(a_tied_weight_is_stepped_once) {
  const std::array model{Parameter(ones({})), Parameter(ones({}))};
  nn::tie(model[0], model[1]);
  optim::SGD({.lr = 0.1}).step(model, backward((model[0] + model[1]) / 2));
  BOOST_TEST(close(model[1], tensor(0.9)));
}

BOOST_AUTO_TEST_CASE(the_report_covers_unused_and_unvisited_but_not_frozen_or_zero) {
  const std::array model{Parameter(ones({})), Parameter(ones({2})), Parameter(ones({3}))};
  const Parameter forgotten(ones({4}));
  nn::freeze(model[2]);
  const Gradients gradients = backward(0 * model[0] + sum(forgotten) + track(ones({})));
  optim::AdamW adam({.lr = 1, .weight_decay = 0.5});
  CHECK_ERROR(adam.step(model, gradients), "no gradient: 1 [2]", "optimizers.cpp");
  BOOST_TEST(model[0].item() == 1);
  const UpdateReport report = adam.update(model, gradients);
  BOOST_TEST((report.unused.size() == 1 && report.unvisited.size() == 1 &&
              report.unvisited[0].shape == Shape{4}));
  BOOST_TEST(same(cat({flatten(model[0]), model[1]}), tensor({0.5, 1.0, 1.0})));
  CHECK_ERROR(adam.update(model[2], gradients), "nothing to train");
}

BOOST_AUTO_TEST_CASE(an_update_that_throws_changes_nothing) {
  const std::array model{Parameter(ones({})), Parameter(ones({}))};
  const Gradients gradients = backward(model[0] + model[1]);
  optim::Adam adam({.lr = 0.5});
  adam.adjust(model[1], [](auto& options) { options.lr -= 1; });
  SignMomentum custom;
  custom.adjust(model[1], [](auto& options) { options.fails = true; });
  CHECK_ERROR(adam.step(model, gradients), "lr");
  CHECK_ERROR(custom.step(model, gradients), "planted");
  adam.options.lr = 1.5;
  adam.step(model, gradients);
  BOOST_TEST(close(stack({model[0], model[1]}), tensor({-0.5, 0.5})));
}

BOOST_AUTO_TEST_CASE(an_update_leaves_a_held_value_alone) {
  const Parameter w(ones({4}));
  const Tensor part = slice(w, 0, 1);
  optim::SGD({.lr = 1}).step(w, backward(sum(w)));
  BOOST_TEST(same(part, ones({3})));
}

BOOST_AUTO_TEST_CASE(sparse_rows_step_as_dense_gradients_do) {
  const auto compare = [](auto sparse) {
    auto dense = sparse;
    const nn::Embedding a(30, 5), b = nn::clone(a);
    for (int step = 0; step < 6; ++step) {
      const Tensor ids = randint(30, {7});
      Gradients rows = backward(sum(exp(a(ids)))),
                whole = backward(sum(exp(matmul(to(one_hot(ids, 30), DType::f32), b.weight))));
      BOOST_TEST(
          close(tensor(optim::clip_grad_norm(rows, 2)), tensor(optim::clip_grad_norm(whole, 2))));
      sparse.step(a, rows);
      dense.step(b, whole);
    }
    BOOST_TEST(same_state(a, b, 1e-5));
  };
  compare(optim::SGD({.lr = 0.1}));
  compare(optim::SGD({.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1}));
  compare(optim::AdamW({.lr = 0.1}));
  compare(optim::Adagrad());
}

BOOST_AUTO_TEST_CASE(clipping_scales_only_large_gradients) {
  const Parameter a(ones({})), b(ones({}));
  Gradients gradients = backward(3e20 * a + 4e20 * b + 1e25 * track(ones({})));
  BOOST_TEST(close(tensor(optim::clip_grad_norm(gradients, 1)), tensor(5e20)));
  optim::clip_grad_norm(gradients, 2);
  BOOST_TEST(close(gradients[b], tensor(0.8)));
}

BOOST_AUTO_TEST_CASE(schedules_have_their_shapes) {
  optim::Schedule schedule = optim::warmup(2, optim::cosine(1, 2));
  BOOST_TEST(close(tensor({schedule.next(), schedule.next(), schedule.next(), schedule.next(),
                           schedule.next(), schedule.next()}),
                   tensor({0.5, 1.0, 1.0, 0.5, 0.0, 0.0})));
  BOOST_TEST(optim::step_decay(8, 3, 0.5)(7) == 2);
}

BOOST_AUTO_TEST_CASE(lbfgs_solves_rosenbrock_and_restores_the_model_on_an_error) {
  const Parameter p(tensor({-1.2, 1.0}, DType::f64));
  int calls = 0;
  const auto rosenbrock = [&] {
    if (++calls == 4) throw Error("planted");
    return square(1 - p[0]) + 100 * square(p[1] - square(p[0]));
  };
  optim::LBFGS lbfgs({.max_iter = 100, .tolerance_change = 0});
  CHECK_ERROR(lbfgs.step(p, rosenbrock), "planted");
  BOOST_TEST(p[0].item() == -1.2);
  BOOST_TEST(lbfgs.step(p, rosenbrock) < 1e-12);
  BOOST_TEST(close(p, ones({2})));
  BOOST_TEST(calls < 80);
}

BOOST_AUTO_TEST_CASE(lbfgs_keeps_its_curvature_at_any_scale) {
  const Tensor x = linspace(0, 1e4, 1000, DType::f64);
  const Parameter line(zeros({2}, DType::f64));
  int evaluations = 0;
  optim::LBFGS().step(
      line, [&] { return ++evaluations, sum(square(line[0] * x + line[1] - (3 * x + 50))); });
  BOOST_TEST(close(line, tensor({3.0, 50.0})));
  BOOST_TEST(evaluations < 60);
}

BOOST_AUTO_TEST_CASE(an_old_value_used_anew_is_reported_and_not_stepped) {
  const Parameter w(tensor(1.0));
  optim::SGD sgd({.lr = 0.1});
  const Tensor old = w, earlier = square(w);
  const auto twice = [](const Tensor& z) { return z + z; };
  const Tensor checkpointed = checkpoint(twice, w.value());
  sgd.step(w, backward(square(old)));
  const UpdateReport report = sgd.update(w, backward(square(old)));
  BOOST_TEST((report.stale.size() == 1 && report.unused.empty()));
  CHECK_ERROR(sgd.step(w, backward(w * old)), "stale");
  CHECK_ERROR(sgd.step(w, backward(checkpoint(twice, old))), "stale");
  CHECK_ERROR(sgd.step(w, backward(square(w)) += backward(square(old))), "stale");
  BOOST_TEST(close(w, tensor(0.8)));

  sgd.step(w, backward(earlier, {.create_graph = true}));
  sgd.step(w, backward(checkpointed));
  sgd.step(w, backward(w * detach(old)));
  BOOST_TEST(close(w, tensor(0.3)));
}

BOOST_AUTO_TEST_SUITE_END()

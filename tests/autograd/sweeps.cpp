#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/xtensor.hpp>

#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(sweeps, Fixture)

BOOST_AUTO_TEST_CASE(entries_live_only_while_reachable) {
  const Parameter weight(randn({4}));
  const Size before = tape::size();
  {
    const Tensor y = amax(abs(weight));
    BOOST_TEST(tape::size() == before + 2);
    backward(y);
    BOOST_TEST(tape::size() == before + 1);
  }
  for (int i = 0; i < 100'000; ++i) amax(abs(weight));
  const NoGrad no_grad;
  BOOST_TEST(!abs(weight).tracked());
  BOOST_TEST(tape::size() == before);
}

BOOST_AUTO_TEST_CASE(a_graph_is_swept_once_unless_retained_and_others_are_untouched) {
  const Tensor x = track(tensor(2.0)), cube = x * x * x, other = exp(x);
  BOOST_TEST(backward(cube, {.retain = true})[x].item() == 12);
  BOOST_TEST(backward(cube)[x].item() == 12);
  CHECK_ERROR(backward(cube + 1), "mul", "detach", ".retain = true");
  CHECK_ERROR(grad(cube + x, x), "already swept");
  BOOST_TEST(close(backward(other)[x], other));
  CHECK_ERROR(backward(detach(other)), "not tracked");
  CHECK_ERROR(backward(x * ones({2})), "[2]", "seed");
}

BOOST_AUTO_TEST_CASE(grad_skips_branches_that_reach_no_target) {
  const Tensor x = track(tensor(1.0)), w = track(tensor(3.0)), middle = 2 * x;
  bool visited = false;
  const Tensor y = middle * hook(w, [&](const Tensor&) { visited = true; });
  BOOST_TEST(same(stack(grad(y, {middle, x}, {.retain = true})), tensor({3, 6})));
  BOOST_TEST(!visited);
  CHECK_ERROR(grad(middle, w), "does not depend");
  BOOST_TEST(grad(middle, w, {.allow_unused = true}).item() == 0);
  CHECK_ERROR(backward(y)[middle], "only leaves");
  BOOST_TEST(visited);
}

BOOST_AUTO_TEST_CASE(gradients_add_scale_and_take_their_leaf_dtype) {
  const Tensor a = track(ones({2})), b = track(ones({2}));
  Gradients total = backward(sum(a * ones({3, 2}, DType::f64)));
  BOOST_TEST(total[a].dtype() == DType::f32);
  BOOST_TEST(same(total.get_or_zeros(b), zeros({2})));
  total += backward(sum(a + b));
  total *= 0.5;
  BOOST_TEST(same(stack({total[a], total[b]}), tensor({{2.0, 2.0}, {0.5, 0.5}})));
  CHECK_ERROR(total.set(a, ones({3})), "[3]");
}

BOOST_AUTO_TEST_CASE(backward_uses_the_values_that_the_forward_saw) {
  const Parameter w(tensor(3.0));
  const Tensor first = w * w;
  optim::SGD({.lr = 1}).step(w, backward(w * 1));
  BOOST_TEST(w.item() == 2);
  BOOST_TEST(backward(first)[w].item() == 6);
}

BOOST_AUTO_TEST_CASE(deferred_and_sparse_gradients_equal_dense_ones) {
  for (const Size steps : {1, 3, 45, 300}) {
    const Parameter table(randn({40, 6}, DType::f64)), w(randn({6, 6}, DType::f64) / 3);
    const Tensor xs = track(randn({steps, 3, 6}, DType::f64));
    Tensor h = embedding(randint(40, {3}), table);
    for (Size t = 0; t < steps; ++t) {
      const auto [a, b] = chunk<2>(linear(h, w) + matmul(xs[t], w) + table[randint(40, {3})], 1);
      h = tanh(cat({b, a * b}, 1) + (t % 7 == 2 ? w[t % 6] + table[0] : xs[0][0]));
    }
    const Gradients dense = backward(sum(h), {.create_graph = true});
    Gradients lazy = backward(sum(h));
    lazy += Gradients(lazy);
    for (const Tensor& leaf : {table.value(), w.value(), xs})
      BOOST_TEST(close(lazy[leaf], 2 * dense[leaf], 1e-10));
  }
}

BOOST_AUTO_TEST_CASE(a_bad_backward_names_its_op_and_the_next_step_works) {
  const Parameter w(ones({2}));
  const auto run = [&](auto backward_function) {
    return backward(sum(record("mine", w.value(), wrt(w, backward_function))));
  };
  CHECK_ERROR(run([](const Tensor&) { return ones({3}); }), "mine", "sweeps.cpp", "[3]", "[2]");
  CHECK_ERROR(run([](const Tensor&) -> Tensor { throw std::logic_error("oops"); }), "mine", "oops");
  CHECK_ERROR(run([](const Tensor&) { return Tensor(); }), "mine", "undefined");
  CHECK_ERROR(run([w](const Tensor& dy) { return dy * w; }), "mine", "w.value()");
  BOOST_TEST(same(run([](const Tensor& dy) { return dy; })[w], ones({2})));
}

BOOST_AUTO_TEST_CASE(map_xtensor_has_no_derivative_until_it_is_recorded) {
  const auto cubed = [](const Tensor& x) {
    return map_xtensor([](const auto& a) { return a * a * a * 1.0; }, x);
  };
  const auto cube = [&](const Tensor& x) {
    return record("cube", cubed(x), wrt(x, [x](const Tensor& dy) { return dy * 3 * x * x; }));
  };
  BOOST_TEST(same(cubed(transpose(tensor({{1.0, 2.0}, {3.0, 4.0}}))), tensor({{1, 27}, {8, 64}})));
  BOOST_TEST(cubed(ones({})).dtype() == DType::f32);
  CHECK_ERROR(slope(cubed, ones({2})), "map_xtensor", "no derivative");
  BOOST_TEST(gradcheck({.order = 3}, cube, randn({3})));
}

BOOST_AUTO_TEST_CASE(a_joint_op_has_several_outputs_and_inputs) {
  const auto rotate = [](const Tensor& radius, const Tensor& angle) {
    return record("polar", {radius * cos(angle), radius * sin(angle)}, {radius, angle},
                  [=](const Tensors& d, const Tensors& y) {
                    return Tensors{(d[0] * y[0] + d[1] * y[1]) / radius, d[1] * y[0] - d[0] * y[1]};
                  });
  };
  BOOST_TEST(gradcheck({.order = 2}, rotate, 1 + rand({3}), randn({2, 3})));
  BOOST_TEST(
      close(slope([&](const Tensor& angle) { return rotate(tensor(2.0), angle)[1]; }, zeros({})),
            tensor(2)));
}

BOOST_AUTO_TEST_CASE(a_hook_replaces_a_gradient) {
  BOOST_TEST(
      slope([](const Tensor& x) { return 3 * hook(x, [](const Tensor& dy) { return -dy; }); },
            ones({}))
          .item() == -3);
}

BOOST_AUTO_TEST_CASE(functional_derivatives_match_calculus) {
  const Tensor x = tensor({1.0, 2.0}), v = tensor({1.0, -1.0});
  const auto f = [](const Tensor& z) { return stack({z[0] * z[1], square(z[1]), z[0]}); };
  const auto g = [](const Tensor& z) { return z[0] * z[0] * z[1]; };
  BOOST_TEST(same(jacobian(f, x), tensor({{2, 1}, {0, 4}, {1, 0}})));
  BOOST_TEST(same(jvp(f, x, v).tangent, tensor({1, -4, 1})));
  BOOST_TEST(same(vjp(f, x).pullback(ones({3})).inputs[0], tensor({3, 5})));
  BOOST_TEST(same(hessian(g, x), tensor({{4, 2}, {2, 0}})));
  BOOST_TEST(same(hvp(g, x, v), tensor({2, 2})));
  BOOST_TEST(same(hessian([](const Tensor& z) { return sum(z); }, x), zeros({2, 2})));
  BOOST_TEST(
      gradcheck([&](const Tensor& z) { return hessian(g, sin(z), {.create_graph = true}); }, x));
  const nn::Linear layer(2, 1);
  const auto [y, pullback] = vjp(layer, x);
  BOOST_TEST(same(pullback(full_like(y, 2)).parameters[layer.weight], tensor({{2, 4}})));
}

BOOST_AUTO_TEST_CASE(a_checkpoint_replays_dropout_and_old_values_and_keeps_nothing) {
  const nn::Sequential model{nn::GeluLayer(3, 8, {.dropout = 0.5}), nn::BatchNorm1d(8),
                             nn::Linear(8, 3)};
  const nn::Sequential twin = nn::clone(model);
  const Tensor x = track(randn({4, 3})), captured = exp(x);
  manual_seed(1);
  const Gradients plain = backward(sum(square(twin(x) * captured)), {.retain = true});
  manual_seed(1);
  const Size before = tape::size();
  const Tensor y = checkpoint([&](const Tensor& h) { return model(h) * captured; }, x);
  BOOST_TEST(tape::size() == before + 1);
  const Parameter weight = nn::named_parameters(model)[0].parameter,
                  twin_weight = nn::named_parameters(twin)[0].parameter;
  for (const Parameter& changed : {weight, twin_weight}) changed.assign(zeros_like(changed));
  nn::set_training(model, false);
  const Generator after_forward = default_generator();
  const Gradients recomputed = backward(sum(square(y)));
  BOOST_TEST(close(recomputed[x], plain[x]));
  BOOST_TEST(close(recomputed[weight], plain[twin_weight]));
  BOOST_TEST(same_state(model, twin));
  BOOST_TEST((default_generator() == after_forward));
}

BOOST_AUTO_TEST_CASE(checkpoints_take_states_nest_and_notice_a_changed_function) {
  const nn::LSTMCell cell(2, 2);
  const auto inner = [&](const Tensor& x, const nn::LSTMState& state) {
    return checkpoint(cell, x, cell(x, state));
  };
  BOOST_TEST(gradcheck(
      {.order = 2}, [&](const Tensor& x) { return checkpoint(inner, x, nn::LSTMState{}).c; },
      randn({2})));
  for (const bool changes_value : {true, false}) {
    Tensor factor = track(tensor(1e-6));
    const Tensor y = checkpoint([&](const Tensor& x) { return x * factor; }, track(ones({})));
    factor = changes_value ? 2 * factor : detach(factor);
    CHECK_ERROR(backward(y), "must not change");
  }
  std::optional<Parameter> lazy;
  const Tensor first_use = checkpoint([&] { return 3 * (lazy ? *lazy : lazy.emplace(ones({}))); });
  BOOST_TEST(backward(first_use)[lazy.value()].item() == 3);
  Generator own;
  CHECK_ERROR(
      slope([&](const Tensor& x) { return checkpoint([&] { return x * randn({4}, own); }); },
            ones({4})),
      "another result");
}

BOOST_AUTO_TEST_CASE(a_nan_guard_names_the_first_op_in_either_direction) {
  const NanGuard guard;
  CHECK_ERROR(exp(log(tensor({1.0, -1.0}))), "NaN at [1]", "log", "[2]");
  CHECK_ERROR(slope([](const Tensor& x) { return 0 * sqrt(x); }, zeros({3})), "backward of sqrt",
              "[3]");
  BOOST_TEST(
      same(slope([](const Tensor& x) { return logsumexp(x) + softmax(x)[0]; }, tensor({0.0, -inf})),
           tensor({1, 0})));
}

BOOST_AUTO_TEST_CASE(the_tape_prints_with_paths_and_escapes_names) {
  const std::map<std::string, nn::Linear> model{{"a\"b\n", nn::Linear(2, 1)}};
  const Tensor y = tanh(model.begin()->second(ones({2})));
  std::ostringstream text, dot;
  tape::print(text, y);
  tape::write_dot(dot, y, model);
  BOOST_TEST(mentions(text.str(), {"%2 = linear(%0, %1) : f32[1]\n%3 = tanh(%2)"}));
  BOOST_TEST(mentions(dot.str(), {R"(label="a\"b\\x0a.weight\nf32[1, 2]")", "n2 -> n3"}));
}

BOOST_FIXTURE_TEST_CASE(denormals_are_flushed_in_the_sweep_alone, OnCpu) {
  const Tensor tiny = full({8}, 1e-20);
  BOOST_TEST(same(slope([&](const Tensor& x) { return x * tiny * tiny; }, ones({8})), zeros({8})));
  BOOST_TEST(amin(tiny * tiny).item() > 0);
}

BOOST_AUTO_TEST_CASE(a_gradient_that_somebody_holds_is_never_written_over) {
  const Tensor x = track(full({20}, 0.5)), seed = ones({20});
  Tensor seen;
  const Tensor y = exp(hook(x * x, [&](const Tensor& dy) { seen = dy; }));
  const Tensor gradient = backward(y + tanh(x), {.seed = seed})[x];
  BOOST_TEST(same(seed, ones({20})));
  BOOST_TEST(close(seen, full({20}, std::exp(0.25))));
  BOOST_TEST(close(gradient, full({20}, std::exp(0.25) + 1 - std::pow(std::tanh(0.5), 2))));
}

BOOST_AUTO_TEST_CASE(entries_are_swept_newest_first_and_freed_on_the_way) {
  const Tensor x = track(ones({}));
  std::vector<Size> order, alive;
  Tensors parts;
  for (Size i = 0; i < 200; ++i) {
    parts.push_back(hook(x, [&, i](const Tensor&) {
      order.push_back(i);
      alive.push_back(tape::size());
    }));
  }
  std::ranges::shuffle(parts, std::mt19937(1));
  const Tensor loss = sum(stack(std::exchange(parts, {})));
  backward(loss);
  BOOST_TEST(order == arange(199, -1, -1).to_vector<Size>());
  BOOST_TEST(alive.front() - alive.back() == 199);
}

BOOST_AUTO_TEST_CASE(a_sweep_that_throws_leaves_a_graph_that_can_be_printed_and_dropped) {
  const Size before = tape::size();
  {
    const Tensor x = track(ones({2}));
    const Tensor y = record("pair", x, wrt(exp(x), [](const Tensor& dy) { return dy; }),
                            wrt(sin(x), [](const Tensor&) { return ones({3}); }));
    CHECK_ERROR(backward(sum(y)), "pair", "input 1");
    std::ostringstream text;
    tape::print(text, y);
    BOOST_TEST(mentions(text.str(), {"pair", "swept"}));
  }
  BOOST_TEST(tape::size() == before);
}

BOOST_AUTO_TEST_CASE(a_checkpoint_replays_a_write_to_a_buffer_in_its_dtype) {
  const nn::Buffer count(tensor(0));
  const auto f = [&](const Tensor& x) {
    count.assign(1.3 * sum(x));
    return x * count;
  };
  BOOST_TEST(
      same(slope([&](const Tensor& x) { return checkpoint(f, x); }, ones({2})), full({2}, 2)));
}

BOOST_AUTO_TEST_CASE(a_second_derivative_without_create_graph_asks_for_it) {
  const Tensor x = track(ones({})), y = exp(x), first = grad(y, x);
  CHECK_ERROR(grad(first, x), "create_graph");
  CHECK_ERROR(backward(y + square(first)), "create_graph");
}

BOOST_AUTO_TEST_CASE(slices_and_picks_of_one_tensor_add_up_at_every_order) {
  const auto f = [](const Tensor& x) {
    return x[0] * x[1] * sum(slice(x, 1, 1), 1) * sum(x[tensor({{2, 2}})], {0, 1}) *
           sum(index_select(x, 1, tensor({0, 0})), 1) * x[tensor(1)] * sum(x, 0);
  };
  BOOST_TEST(gradcheck({.order = 3}, f, randn({3, 3})));
}

BOOST_AUTO_TEST_CASE(a_nan_guard_sees_a_nan_in_one_slice_of_a_gradient) {
  const NanGuard guard;
  const Tensor x = track(ones({3}));
  const auto blown = [&](double by) {
    return hook(x[1], [=](const Tensor& dy) { return by * dy; });
  };
  CHECK_ERROR(backward(blown(inf) + blown(-inf)), "NaN at [1]", "select");
}

BOOST_AUTO_TEST_CASE(entries_keep_closures_that_need_a_wide_alignment) {
  struct alignas(128) Factor {
    double value;
  };
  const auto f = [](const Tensor& x) {
    const auto back = [by = Factor{3}](const Tensor& dy) {
      BOOST_TEST(reinterpret_cast<std::uintptr_t>(&by) % alignof(Factor) == 0U);
      return by.value * dy;
    };
    const Tensor y = record("triple", 3 * detach(x), wrt(x, back)), none = slice(y, 0, 0, 0);
    return sum(y * y) + sum(none * none) + sum(slice(x, 0, 0, {}, 2) * x[1]);
  };
  const Tensor x = track(tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}}));
  const Tensor expected = 18 * detach(x) + tensor({{2.0, 4.0, 2.0}, {5.0, 10.0, 5.0}});
  BOOST_TEST(same(grad(f(x[0]) + f(x[1]), x), expected));
  BOOST_TEST(same(grad(sum(vmap(f)(x)), x), expected));
  const Tensor row = x[0], slope = grad(f(row), row, {.create_graph = true});
  BOOST_TEST(same(grad(sum(slope), row), tensor({19.0, 20.0, 19.0})));
}

BOOST_AUTO_TEST_SUITE_END()

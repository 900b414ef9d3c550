// Tangents, alone and among the other transforms.

#include <future>

#include "support.hpp"

namespace {

Tensor derivative(const TensorFunction& f, const Tensor& x) {
  return jvp(f, x, ones_like(x)).tangent;
}

Tensor sum_of_cubes(const Tensor& x) { return sum(x * x * x); }

/// `sin`, off the tape, with the given backward function and perhaps a tangent rule.
TensorFunction sine_by(auto... rules) {
  return [=](const Tensor& x) {
    return record("own_sine", sin(detach(x)),
                  wrt(x, [=](const Tensor& d) { return rules(d, x); }...));
  };
}

Tensor times_cosine(const Tensor& d, const Tensor& x) { return d * cos(x); }

Tensor by_elements(const Tensor& d, const Tensor& x) {
  return reshape(tensor(times_cosine(d, x).to_vector<float>()), x.shape());
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(forward_mode, Fixture)

BOOST_AUTO_TEST_CASE(it_keeps_no_tape_and_gives_plain_results) {
  const Size before = tape::size();
  int runs = 0;
  const auto steps = [&](Tensor x) {
    ++runs;
    for (int step = 0; step < 100; ++step) x = 1.01 * softmax(zeros({1}) * x) * x;
    BOOST_TEST(tape::size() == before);
    return x;
  };
  const auto [value, tangent] = jvp(steps, ones({1}), full({1}, 2.0));
  BOOST_TEST(close(tangent, full({1}, 2 * std::pow(1.01, 100))));
  BOOST_TEST((runs == 1 && !value.tracked() && !tangent.tracked()));
}

BOOST_AUTO_TEST_CASE(a_module_keeps_none_if_no_graph_is_wanted) {
  const nn::Linear layer(3, 3, {.bias = false});
  const Tensor x = randn({3}), along = randn({3, 3});
  const Size before = tape::size();
  const auto twice = [&](const Tensor& at) {
    Tensor y = layer(layer(at));
    BOOST_TEST(tape::size() == before);
    return y;
  };
  Gradients direction;
  direction.set(layer.weight, along);
  const Tensor in_weight =
      jvp([&] { return twice(x); }, layer, direction, {.create_graph = false}).tangent;
  const NoGrad no_grad;
  BOOST_TEST(close(jvp(twice, x, x).tangent, layer(layer(x))));
  BOOST_TEST(close(in_weight, linear(layer(x), along) + layer(linear(x, along))));
}

BOOST_AUTO_TEST_CASE(a_tape_that_it_keeps_is_freed_with_its_results) {
  const Size before = tape::size();
  {
    const Tensor x = track(randn({2, 2}));
    const auto f = [](const Tensor& z) { return tanh(linalg::qr(exp(z)).r); };
    BOOST_TEST(derivative(std::bind_front(derivative, f), x).tracked());
    derivative(std::bind_front(derivative, linalg::inv), detach(x));
    BOOST_TEST(jvp([](const Tensor& z) { return exp(z); }, detach(x), x).tangent.tracked());
  }
  BOOST_TEST(tape::size() == before);
}

BOOST_AUTO_TEST_CASE(nested_tangents_are_not_confused) {
  const auto outer = [](const Tensor& x) {
    return x * derivative([&](const Tensor& y) { return x + y; }, x);
  };
  BOOST_TEST(derivative(outer, tensor(5.0)).item() == 1);
  const auto mixed = [](const Tensor& x) {
    return derivative([&](const Tensor& y) { return x * x * y * y; }, 3 * x);
  };
  BOOST_TEST(derivative(mixed, tensor(2.0)).item() == 72);  // of 6x³
  const auto as_direction = [](const Tensor& x) {
    return jvp(sum_of_cubes, tensor(2.0), x * x).tangent;
  };
  BOOST_TEST(derivative(as_direction, tensor(3.0)).item() == 72);
}

BOOST_AUTO_TEST_CASE(a_tensor_that_outlives_its_call_is_a_constant) {
  Tensor kept;
  derivative([&](const Tensor& x) { return kept = 2 * x; }, tensor(3.0));
  BOOST_TEST(derivative([&](const Tensor& x) { return kept * x; }, tensor(1.0)).item() == 6);
  BOOST_TEST(!(kept * 2).tracked());
}

BOOST_AUTO_TEST_CASE(detach_and_no_grad_stop_a_tangent) {
  const auto f = [](const Tensor& x) {
    const Tensor fixed = (NoGrad(), x * x);
    return fixed * x + detach(x) * x;
  };
  BOOST_TEST(derivative(f, tensor(3.0)).item() == 12);
}

BOOST_AUTO_TEST_CASE(a_gradient_inside_has_a_tangent) {
  const auto in_argument = [](const Tensor& x) {
    return grad(sum_of_cubes(x), x, {.create_graph = true});
  };
  const auto in_leaf = [&](const Tensor& x) { return in_argument(track(x)); };
  const auto in_result = [&](const Tensor& x) { return in_argument(x + 0); };
  const auto of_all = [](const Tensor& x) {
    return backward(sum_of_cubes(x), {.create_graph = true})[x];
  };
  const auto careless = [&](const Tensor& x) {
    try {
      return in_argument(x);
    } catch (...) {
      return zeros_like(x);
    }
  };
  for (const TensorFunction& f :
       std::vector<TensorFunction>{in_argument, in_leaf, in_result, careless}) {
    const Tensor tangent = derivative(f, tensor(2.0));
    BOOST_TEST((tangent.item() == 12 && !tangent.tracked()));
    BOOST_TEST(derivative(std::bind_front(derivative, f), tensor(2.0)).item() == 6);
    BOOST_TEST((NoGrad(), derivative(f, tensor(2.0))).item() == 12);
  }
  BOOST_TEST(derivative(of_all, tensor(2.0)).item() == 12);
}

BOOST_AUTO_TEST_CASE(so_has_a_gradient_in_a_weight) {
  const Parameter w(tensor(2.0));
  const auto f = [&](const Tensor& x) { return grad(square(w * x), w, {.create_graph = true}); };
  BOOST_TEST(derivative(f, tensor(3.0)).item() == 24);
  BOOST_TEST((NoGrad(), derivative(f, tensor(3.0))).item() == 24);
}

BOOST_AUTO_TEST_CASE(a_function_that_starts_again_draws_and_counts_once) {
  const nn::Buffer count(zeros({}));
  const auto f = [&](const Tensor& x) {
    count.assign(count + 1);
    return grad(sum(square(x) * rand({4})), x, {.create_graph = true});
  };
  manual_seed(3);
  const Tensor expected = 2 * rand({4});
  manual_seed(3);
  BOOST_TEST(close(derivative(f, ones({4})), expected));
  BOOST_TEST(count.item() == 1);
}

BOOST_AUTO_TEST_CASE(it_nests_with_vmap_looped_and_checkpoint) {
  const Parameter w(tensor(2.0));
  const auto f = [&](const Tensor& x) { return w * x * x * x; };
  const Tensor xs = tensor({1.0, 2.0});
  const std::vector<TensorFunction> forms{vmap(f), vmap(looped(f)),
                                          [&](const Tensor& x) { return checkpoint(vmap(f), x); }};
  for (const TensorFunction& form : forms) {
    BOOST_TEST(close(derivative(form, xs), 6 * xs * xs));
    BOOST_TEST(close((NoGrad(), derivative(form, xs)), 6 * xs * xs));
    BOOST_TEST(close(derivative(std::bind_front(derivative, form), xs), 12 * xs));
    BOOST_TEST(close(backward(sum(derivative(form, xs)))[w], tensor(15.0)));
    BOOST_TEST(close(backward(sum(checkpoint(derivative, form, xs)))[w], tensor(15.0)));
    BOOST_TEST(close(laplacian(form, xs), 12 * xs));
    BOOST_TEST(close(laplacian(form, xs, {.create_graph = false}), 12 * xs));
    const auto gradient = [&](const Tensor& x) {
      return grad(sum(form(x)), x, {.create_graph = true});
    };
    BOOST_TEST(close(derivative(gradient, xs), 12 * xs));
  }
  BOOST_TEST(close(vmap(std::bind_front(derivative, f))(xs), 6 * xs * xs));
}

BOOST_AUTO_TEST_CASE(tangents_cross_threads_devices_and_dtypes) {
  const auto f = [](const Tensor& x) {
    const Tensor away = to(to(x, Device::reference()), DType::f64);
    return to(std::async(std::launch::async, [&] { return away * away; }).get(), x.device());
  };
  BOOST_TEST(same(derivative(f, tensor({3.0})), full({1}, 6.0, DType::f64)));
}

BOOST_AUTO_TEST_CASE(a_weight_has_its_tangent_however_it_is_reached) {
  const Parameter w(tensor(3.0));
  const std::array model{w};
  Gradients direction;
  direction.set(w, tensor(1.0));
  const Tensor earlier = w * w;
  const auto f = [&] {
    const Tensor here = 2 * w;
    const auto elsewhere = [](const auto& job) {
      return std::async(std::launch::async, job).get();
    };
    return earlier + elsewhere([&] { return w * w; }) + elsewhere([&] { return here * w; });
  };
  BOOST_TEST(jvp(f, model, direction).tangent.item() == 24);
  BOOST_TEST(jvp(f, model, direction, {.create_graph = false}).tangent.item() == 24);
  BOOST_TEST(jvp([&] { return w.value(); }, model, direction).tangent.item() == 1);
}

BOOST_AUTO_TEST_CASE(a_users_op_needs_no_tangent_rule) {
  const TensorFunction f = sine_by(times_cosine);
  const Tensor x = randn({5});
  BOOST_TEST(close(derivative(f, x), cos(x)));
  BOOST_TEST(close(derivative(std::bind_front(derivative, f), x), -sin(x)));
  BOOST_TEST(close(laplacian(f, x), -sin(x)));
  const auto tall = [&](const Tensor& scale) { return f(scale * x); };
  BOOST_TEST(close(jacobian(tall, tensor(1.0)), x * cos(x)));
}

BOOST_AUTO_TEST_CASE(a_rule_may_use_what_was_computed_on_the_way_to_the_value) {
  const auto f = [](const Tensor& x) {
    const Tensor slope = cos(x);
    return record("own_sine", sin(x), wrt(x, [slope](const Tensor& dy) { return dy * slope; }));
  };
  const Tensor x = randn({3});
  BOOST_TEST(close(derivative(std::bind_front(derivative, f), x), -sin(x)));
  BOOST_TEST(close(laplacian([&](const Tensor& z) { return f(2 * z); }, x), -4 * sin(2 * x)));
}

BOOST_AUTO_TEST_CASE(a_stated_rule_serves_a_backward_function_that_leaves_the_tape) {
  const Tensor x = randn({3});
  CHECK_ERROR(derivative(sine_by(by_elements), x), "own_sine", "tangent rule");
  BOOST_TEST(close(derivative(sine_by(by_elements, by_elements), x), cos(x)));
  const auto unused = [](const Tensor& z) { return (sine_by(by_elements)(z), 2 * z); };
  BOOST_TEST(close(derivative(unused, x), full({3}, 2.0)));
  const auto second = std::bind_front(derivative, sine_by(by_elements, by_elements));
  CHECK_ERROR(derivative(second, x), "own_sine");
}

BOOST_AUTO_TEST_CASE(gradcheck_names_an_op_whose_stated_rule_is_wrong) {
  const auto doubled = [](const Tensor& dx, const Tensor& x) { return 2 * dx * cos(x); };
  const GradcheckResult result = gradcheck(sine_by(times_cosine, doubled), randn({3}));
  BOOST_TEST((result.cause == GradcheckResult::Cause::wrong_tangent && result.op == "own_sine"));
  BOOST_TEST(gradcheck(sine_by(times_cosine, times_cosine), randn({3})));
  const auto misshapen = [](const Tensor&, const Tensor&) { return ones({7}); };
  BOOST_TEST(mentions(gradcheck(sine_by(times_cosine, misshapen), randn({3})).report,
                      {"tangent rule of own_sine", "[7]"}));
}

BOOST_AUTO_TEST_CASE(a_joint_op_may_state_a_rule_too) {
  const auto polar_with = [](double sign) {
    return [sign](const Tensor& r, const Tensor& angle) {
      const auto backward = [r](const Tensors& dys, const Tensors& ys) {
        return Tensors{(dys[0] * ys[0] + dys[1] * ys[1]) / r, dys[1] * ys[0] - dys[0] * ys[1]};
      };
      const auto tangent = [r, sign](const Tensors& dxs, const Tensors& ys) {
        return Tensors{dxs[0] * ys[0] / r - dxs[1] * ys[1],
                       dxs[0] * ys[1] / r + sign * dxs[1] * ys[0]};
      };
      return record("polar", {r * cos(angle), r * sin(angle)}, {r, angle}, backward, tangent);
    };
  };
  const Tensor r = tensor({2.0}), angle = tensor({0.5});
  const TensorFunction height = [&](const Tensor& a) { return polar_with(1)(r, a)[1]; };
  BOOST_TEST(close(derivative(std::bind_front(derivative, height), angle), -r * sin(angle)));
  BOOST_TEST(gradcheck(polar_with(1), r, angle));
  const GradcheckResult wrong = gradcheck(polar_with(-1), r, angle);
  BOOST_TEST((wrong.op == "polar" && wrong.input == 1));

  const auto product = [&](const Tensor& a) {
    return record(
        "product", a * r, {a, r}, [=](const Tensor& dy) { return Tensors{dy * r, dy * a}; },
        [=](const Tensors& dxs) { return dxs[0] * r + dxs[1] * a; });
  };
  BOOST_TEST(same(derivative(product, angle), r));
}

BOOST_AUTO_TEST_CASE(a_backward_function_that_is_not_linear_is_refused) {
  const std::vector<TensorFunction> changes{
      [](const Tensor& dy) { return clamp(dy, -1, 1); },
      [](const Tensor& dy) { return clamp(dy, -1e-7, 1e-7); },
      [](const Tensor& dy) { return clamp(dy, -100, 100); },
      [](const Tensor& dy) { return relu(dy); },
      [](const Tensor& dy) { return sign(dy); },
      [](const Tensor& dy) { return tanh(dy); },
      [](const Tensor& dy) { return dy / vector_norm(dy); },
      [](const Tensor& dy) { return round(dy * 65536) / 65536; },
      [](const Tensor& dy) { return where(abs(dy) >= median(abs(dy)), dy, 0); }};
  const Tensor x = randn({16});
  for (const TensorFunction& change : changes) {
    CHECK_ERROR(derivative([&](const Tensor& z) { return hook(z, change); }, x), "hook",
                "not linear");
    const TensorFunction f = sine_by([&](const Tensor& dy, const Tensor&) { return change(dy); });
    CHECK_ERROR(derivative(f, x), "own_sine", "not linear");
    CHECK_ERROR(jvp(f, x, x - mean(x)), "own_sine", "not linear");
  }
  const auto clipped_root = [&](const Tensor& z) { return hook(sqrt(z), changes[0]); };
  CHECK_ERROR(derivative(clipped_root, tensor({0.0, 1.0})), "not linear");
}

BOOST_AUTO_TEST_CASE(a_factor_from_off_the_tape_gives_a_tangent_but_no_second_one) {
  const auto captured = [](const Tensor& x) {
    const Tensor y = exp(detach(x) - 1);
    return record("own_sine", y, wrt(x, [y](const Tensor& dy) { return dy * y * std::cos(1); }));
  };
  const std::vector<TensorFunction> functions{
      sine_by([](const Tensor& dy, const Tensor& x) { return dy * std::cos(x.item()); }),
      sine_by([](const Tensor& dy, const Tensor& x) {
        const Tensor factor = (NoGrad(), cos(x));
        return dy * factor;
      }),
      captured};
  const Tensor x = track(ones({1}));
  for (const TensorFunction& f : functions) {
    BOOST_TEST(close(derivative(f, x), cos(x)));
    CHECK_ERROR(backward(derivative(f, x)), "own_sine");
    CHECK_ERROR(derivative(std::bind_front(derivative, f), detach(x)), "own_sine");
    CHECK_ERROR(laplacian(f, x), "own_sine");
  }
}

BOOST_AUTO_TEST_CASE(a_linear_one_is_not_mistaken_when_its_terms_cancel) {
  const auto own_softmax = [](const Tensor& x) {
    return record("own_softmax", softmax(x),
                  wrt(x, [](const Tensor& dy, const Tensor& y) { return y * (dy - sum(dy * y)); }));
  };
  for (const double gap : {10.0, 15.0, 17.0, 20.0})
    BOOST_TEST(close(jvp(own_softmax, tensor({gap, 0.0, 1.0}), ones({3})).tangent, zeros({3})));
}

BOOST_AUTO_TEST_CASE(a_linear_hook_changes_the_tangent_and_one_that_only_looks_is_not_called) {
  const auto f = [](const Tensor& x) {
    return hook(x, [](const Tensor& dy) { return -dy; }) +
           3 * hook(x, [](const Tensor&) { BOOST_TEST(false); });
  };
  BOOST_TEST(derivative(f, tensor(1.0)).item() == 2);
}

BOOST_AUTO_TEST_CASE(a_tall_jacobian_takes_one_call_of_each_rule) {
  int calls = 0;
  const auto counted = [&](const Tensor& d, const Tensor& x) { return (++calls, d * cos(x)); };
  const Tensor times = linspace(0, 1, 300);
  const auto f = [&](const Tensor& p) { return sine_by(counted, counted)(p[0] * times + p[1]); };
  BOOST_TEST(close(jacobian(f, tensor({1.0, 0.0})), stack({times * cos(times), cos(times)}, 1)));
  BOOST_TEST(calls == 1);
}

BOOST_AUTO_TEST_CASE(large_tangents_are_the_same_fused_or_not) {
  const Tensor x = randn({300, 300});
  const auto f = [](const Tensor& z) { return sum(tanh(z) * exp(-z * z), 1); };
  const Tensor unfused = (Fusing(Fusing::never), derivative(f, x));
  BOOST_TEST(close(derivative(f, x), unfused, 1e-4));
  BOOST_TEST(close(unfused, sum(slope(f, x), 1), 1e-4));
}

BOOST_AUTO_TEST_CASE(layers_and_distributions_agree_with_reverse_mode) {
  const DefaultDType in_double(DType::f64);
  const nn::Sequential net{nn::Conv2d(2, 4, 3), nn::BatchNorm2d(4), relu};
  const nn::MultiheadAttention attention(8, 2);
  const nn::LSTMCell cell(8, 4);
  const std::vector<TensorFunction> functions{
      [&](const Tensor& x) { return net(reshape(x, {2, 2, 10, 16})); },
      [&](const Tensor& x) { return attention(reshape(x, {1, 80, 8})); },
      [&](const Tensor& x) { return cell(x, cell(x, {})).h; },
      [](const Tensor& x) { return distributions::Gamma(exp(x), 1).rsample(); },
      [](const Tensor& x) { return distributions::Beta(exp(x), 2).rsample(); },
      [](const Tensor& x) { return distributions::Dirichlet(exp(x)).entropy(); },
      [](const Tensor& x) { return distributions::Normal(x, exp(x)).log_prob(x * x); }};
  const Tensor x = randn({80, 8}), v = randn({80, 8});
  for (const TensorFunction& f : functions) {
    const auto seeded = [&](const Tensor& z) { return (manual_seed(2), f(z)); };
    const Tensor tangent = jvp(seeded, x, v).tangent, w = randn_like(tangent);
    BOOST_TEST(close(sum(w * tangent), sum(v * vjp(seeded, x).pullback(w).inputs[0]), 1e-9));
  }
}

BOOST_AUTO_TEST_CASE(a_laplacian_has_the_shape_of_the_value) {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  const auto f = [](const Tensor& z) { return stack({sum_of_cubes(z), square(sum(z)), z[0][1]}); };
  BOOST_TEST(close(laplacian(f, x), tensor({60.0, 8.0, 0.0})));
  BOOST_TEST(same(laplacian([](const Tensor&) { return ones({2}); }, x), zeros({2})));
  BOOST_TEST(same(laplacian(sum_of_cubes, zeros({0})), zeros({})));
  const auto potential = [](const Tensor& z) { return 1 / vector_norm(z); };
  BOOST_TEST(close(laplacian(potential, tensor({1.0, 2.0, 2.0})), zeros({})));
  // More directions than one chunk has.
  BOOST_TEST(close(laplacian(sum_of_cubes, ones({1500})), tensor(9000.0)));
  CHECK_ERROR(laplacian(f, arange(3)), "laplacian", "i64");
}

BOOST_AUTO_TEST_CASE(a_laplacian_is_differentiable_and_batches) {
  const nn::Sequential net{nn::Linear(3, 4), tanh, nn::Linear(4, 2), sigmoid};
  const auto at = [&](const Tensor& x) { return laplacian(net, x); };
  const auto by_hessian = [&](const Tensor& x) {
    return sum(diagonal(hessian([&](const Tensor& z) { return net(z)[1]; }, x)));
  };
  const Tensor points = randn({5, 3}), found = select(vmap(at)(points), 1, 1);
  const Tensor expected = vmap(by_hessian)(points), first = nn::parameter_values(net)[0];
  BOOST_TEST(close(found, expected));
  BOOST_TEST(close(backward(sum(found))[first], backward(sum(expected))[first]));
  BOOST_TEST(gradcheck(at, points[0]));
  BOOST_TEST(!laplacian(net, points[0], {.create_graph = false}).tracked());

  const auto fourths = [](const Tensor& z) { return square(sum(z * z)); };
  const auto once = [&](const Tensor& z) { return laplacian(fourths, z); };
  BOOST_TEST(close(laplacian(once, points[0]), tensor(120.0)));
  BOOST_TEST(close(jvp(once, ones({3}), ones({3})).tangent, tensor(120.0)));
}

BOOST_AUTO_TEST_SUITE_END()

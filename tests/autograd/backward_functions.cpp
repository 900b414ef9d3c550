// What a backward function may do: leave the tape, turn recording on, and run a module.

#include "support.hpp"

namespace {

using Cause = GradcheckResult::Cause;

/// Squares `x`, with the given gradient of `(dy, x)`.
TensorFunction square_by(const std::function<Tensor(const Tensor&, const Tensor&)>& backward) {
  return [backward](const Tensor& x) {
    return record("sq", square(detach(x)),
                  wrt(x, [=](const Tensor& dy) { return backward(dy, x); }));
  };
}

Tensor copy_by_elements(const Tensor& x) {
  return to(tensor(x.to_vector<double>(), x.shape()), x.dtype());
}

Tensor too_steep(const Tensor& x) {
  return record("too_steep", sin(detach(x)),
                wrt(x, [x](const Tensor& dy) { return 1.3 * dy * cos(x); }));
}

/// dz/dt = field(z) over a unit of time, differentiated by the adjoint equation.
struct Flow {
  nn::Sequential field{nn::Linear(2, 3), tanh, nn::Linear(3, 2)};
  SPOOL_FIELDS(field)

  static Tensors integrated(const std::function<Tensors(const Tensors&)>& rates, Tensors state,
                            double time) {
    constexpr int steps = 12;
    const auto moved = [](Tensors from, const Tensors& along, double by) {
      for (std::size_t i = 0; i < from.size(); ++i) from[i] += by * along[i];
      return from;
    };
    for (int step = 0; step < steps; ++step) {
      const double h = time / steps;
      const Tensors a = rates(state), b = rates(moved(state, a, h / 2));
      const Tensors c = rates(moved(state, b, h / 2)), d = rates(moved(state, c, h));
      state = moved(moved(moved(moved(state, a, h / 6), b, h / 3), c, h / 3), d, h / 6);
    }
    return state;
  }

  Tensor operator()(const Tensor& start) const {
    const Tensors weights = nn::parameter_values(field);
    const Tensor end = [&] {
      const NoGrad no_grad;
      return integrated([&](const Tensors& z) { return Tensors{field(z[0])}; }, {start}, 1)[0];
    }();
    Tensors inputs = weights;
    inputs.insert(inputs.begin(), start);
    return record("flow", end, inputs, [field = field, weights](const Tensor& dy, const Tensor& y) {
      const auto rates = [&](const Tensors& state) {
        const auto [speed, pullback] = vjp(field, state[0]);
        const Cotangents pulled = pullback(-state[1]);
        Tensors all{speed, pulled.inputs[0]};
        for (const Tensor& weight : weights) all.push_back(pulled.parameters[weight]);
        return all;
      };
      Tensors state{y, dy};
      for (const Tensor& weight : weights) state.push_back(zeros_like(weight));
      state = integrated(rates, state, -1);
      return Tensors(state.begin() + 1, state.end());
    });
  }
};

/// z = tanh(W z / 4 + x), differentiated by a hook on one last step.
struct Equilibrium {
  nn::Linear mix{3, 3};
  SPOOL_FIELDS(mix)

  Tensor step(const Tensor& z, const Tensor& x) const { return tanh(mix(z) / 4 + x); }

  Tensor operator()(const Tensor& x) const {
    Tensor z = zeros_like(x);
    {
      const NoGrad no_grad;
      while (amax(abs(step(z, x) - z)).item() > 1e-15 * (x.dtype() == DType::f32 ? 1e9 : 1))
        z = step(z, x);
    }
    return hook(step(z, x), [*this, z, x = detach(x)](const Tensor& dy) {
      const EnableGrad recording;
      const Tensor at = track(z), next = step(at, x);
      Tensor total = dy;
      for (int i = 0; i < 30; ++i) total = dy + grad(next, at, {.seed = total, .retain = true});
      return total;
    });
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(backward_functions, Fixture)

BOOST_AUTO_TEST_CASE(one_that_leaves_the_tape_has_a_first_derivative_and_names_itself_at_the_next) {
  const Tensor three = tensor({3.0});
  const auto by_loop = [](const Tensor& dy, const Tensor& x) {
    return 2 * copy_by_elements(dy) * copy_by_elements(x);
  };
  const auto half_by_loop = [](const Tensor& dy, const Tensor& x) {
    return 2 * copy_by_elements(dy) * x;
  };
  const auto unrecorded = [](const Tensor& dy, const Tensor& x) {
    const NoGrad no_grad;
    return 2 * dy * x;
  };
  for (const TensorFunction& sq :
       {square_by(by_loop), square_by(half_by_loop), square_by(unrecorded)}) {
    const auto f = [&](const Tensor& z) { return z + sq(z); };
    const Tensor x = track(three);
    BOOST_TEST(grad(f(x), x, {.create_graph = true}).item() == 7);
    BOOST_TEST(jacobian(f, three).item() == 7);
    CHECK_ERROR(jvp(f, three, ones({1})), "sq", "leaves the tape");
    CHECK_ERROR(hessian([&](const Tensor& z) { return square(f(z)); }, three), "sq");
    BOOST_TEST((gradcheck({.order = 2}, f, three).cause == Cause::cut_graph));
  }
  CHECK_ERROR(hessian(square_by(by_loop), three), "sq", "leaves the tape");
  CHECK_ERROR(hessian(square_by(unrecorded), three), "sq", "leaves the tape");
  const auto partly = [&](const Tensor& dy, const Tensor& x) {
    return dy * x + by_loop(dy, x) / 2;
  };
  CHECK_ERROR(jvp(square_by(partly), three, ones({1})), "sq", "leaves the tape");
}

BOOST_AUTO_TEST_CASE(one_that_sweeps_without_recording_has_no_second_derivative) {
  const auto by_backward = [](const Tensor& dy, const Tensor& x) {
    const EnableGrad recording;
    const Tensor z = track(x);
    return backward(sum(square(z) * dy / 2))[z] + backward(sum(square(z) * dy / 2))[z];
  };
  const auto f = [&](const Tensor& z) { return square(square_by(by_backward)(z)); };
  BOOST_TEST(slope(f, tensor(2.0)).item() == 32);
  CHECK_ERROR(hvp(f, tensor(2.0), ones({})), "sq", "leaves the tape");
  CHECK_ERROR(jvp(Equilibrium(), randn({3}), randn({3})), "hook", "leaves the tape");
}

BOOST_AUTO_TEST_CASE(one_that_is_made_of_pullbacks_has_a_second_derivative) {
  BOOST_TEST(gradcheck({.order = 2}, Flow(), randn({2})));
}

BOOST_AUTO_TEST_CASE(a_recorded_solver_that_tests_for_convergence_has_a_jvp) {
  const auto doubled = [](const Tensor& x) {
    return record("solved", 2 * detach(x), wrt(x, [](const Tensor& dy) {
                    Tensor total = dy;
                    while (abs(dy + total / 2 - total).item() > 1e-12) total = dy + total / 2;
                    return total;
                  }));
  };
  const Tensor one = ones({}, DType::f64);
  BOOST_TEST(close(jvp(doubled, one, one).tangent, 2 * one));
}

BOOST_AUTO_TEST_CASE(an_old_value_is_stale_in_a_gradient_penalty_but_not_after_an_equal_one) {
  const Parameter w(ones({}));
  const Tensor kept = w, x = track(ones({}));
  w.assign(clamp(w, -5, 5));
  const auto penalty = [&] { return backward(square(grad(kept * x, x, {.create_graph = true}))); };
  optim::SGD sgd({.lr = 0.1});
  sgd.step(w, penalty());
  CHECK_ERROR(sgd.step(w, penalty()), "stale");
}

BOOST_AUTO_TEST_CASE(looking_at_a_gradient_or_stopping_it_is_not_leaving_the_tape) {
  double seen = 0;
  const auto f = [&](const Tensor& z) {
    const Tensor stopped =
        record("stop", z, wrt(z, [](const Tensor& dy) { return zeros_like(dy); }));
    return hook(z * z, [&](const Tensor& dy) { seen = dy.to_vector<double>()[0]; }) + stopped +
           floor(z);
  };
  BOOST_TEST(jvp(f, tensor(3.5), ones({})).tangent.item() == 7);
  BOOST_TEST(hessian(f, tensor(3.5)).item() == 2);
  BOOST_TEST(seen == 1);
}

BOOST_AUTO_TEST_CASE(an_adjoint_ode_and_an_equilibrium_pass_gradcheck) {
  BOOST_TEST(gradcheck(Flow(), randn({2, 2})));
  const Equilibrium layer;
  BOOST_TEST(gradcheck(layer, randn({2, 3})));
  BOOST_TEST(gradcheck([&](const Tensor& x) { return checkpoint(layer, x); }, randn({2, 3})));
}

BOOST_AUTO_TEST_CASE(a_module_runs_at_the_weights_of_the_forward_pass_or_not_at_all) {
  const Flow flow;
  const Tensor x = track(randn({2, 2})), expected = grad(sum(flow(x)), x), loss = sum(flow(x));
  for (const auto& [path, weight] : nn::named_parameters(flow)) weight.assign(10 * weight);
  BOOST_TEST(same(grad(loss, x), expected));

  const Equilibrium layer;
  const Tensor balanced = sum(layer(randn({2, 3})));
  optim::SGD({.lr = 0.1}).step(layer, backward(sum(layer(randn({2, 3})))));
  CHECK_ERROR(backward(balanced), "hook", "changed since the forward pass");
}

BOOST_AUTO_TEST_CASE(a_right_implicit_hook_is_not_blamed_for_a_fault_elsewhere) {
  const Equilibrium layer;
  const Tensor x = randn({2, 3});
  BOOST_TEST(gradcheck([&](const Tensor& t) { return too_steep(layer(t)); }, x).op == "too_steep");
  BOOST_TEST(gradcheck([&](const Tensor& t) { return layer(too_steep(t)); }, x).op == "too_steep");
  BOOST_TEST(gradcheck([&](const Tensor& t) { return layer(t) + detach(t); }, x).op == "detach");
  const auto reversed = [](const Tensor& t) {
    return sin(hook(t, [](const Tensor& dy) { return -dy; }));
  };
  BOOST_TEST(gradcheck(reversed, x).op == "hook");
}

BOOST_AUTO_TEST_CASE(enable_grad_and_no_grad_nest) {
  const Tensor x = track(ones({}));
  const NoGrad paused;
  {
    const EnableGrad recording;
    BOOST_TEST((x * x).tracked());
  }
  BOOST_TEST(!(x * x).tracked());
}

BOOST_AUTO_TEST_CASE(a_name_from_an_array_is_copied) {
  char name[16] = "first";
  const Tensor y =
      record(name, ones({}), wrt(track(ones({})), [](const Tensor&) { return ones({2, 0}); }));
  const Tensor x = track(ones({3}));
  const Tensor z =
      record(std::as_const(name), ones({}), wrt(x, [](const Tensor&) { return ones({2}); }));
  std::ranges::fill(name, 'x');
  std::ostringstream printed;
  tape::print(printed, y);
  BOOST_TEST(mentions(printed.str(), {"first"}));
  CHECK_ERROR(backward(z), "backward of first");
}

BOOST_AUTO_TEST_CASE(a_function_that_reads_the_parameter_and_not_its_argument_is_an_error) {
  const nn::Linear layer(2, 2);
  const Tensor x = randn({2});
  const auto ignoring = [&](const Tensor&) { return sum(square(layer(x))); };
  CHECK_ERROR(jacobian(ignoring, layer.weight), "ignores its argument", "with_parameters");
  CHECK_ERROR(hessian(ignoring, layer.weight), "ignores its argument");
  CHECK_ERROR(hvp(ignoring, layer.weight, ones({2, 2})), "ignores its argument");
  CHECK_ERROR(jvp(ignoring, layer.weight, ones({2, 2})), "ignores its argument");
  CHECK_ERROR(vjp(ignoring, layer.weight), "ignores its argument");
  const auto using_it = [&](const Tensor& w) {
    return sum(nn::with_parameters(layer, {w, layer.bias})(x));
  };
  BOOST_TEST(same(jacobian(using_it, layer.weight), broadcast_to(x, {2, 2})));
  BOOST_TEST(same(hessian(using_it, layer.weight), zeros({2, 2, 2, 2})));
}

BOOST_AUTO_TEST_SUITE_END()

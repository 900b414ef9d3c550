#include "support.hpp"

namespace {

/// `y' = a y`.
Tensor linear_path(const Tensor& a, const Tensor& start, const Tensor& times, bool adjoint) {
  return solvers::odeint([a](const Tensor&, const Tensor& y) { return matmul(a, y); }, start, times,
                         {.adjoint = adjoint});
}

Tensor exact_path(const Tensor& a, const Tensor& start, const Tensor& times, bool /*adjoint*/) {
  return matmul(linalg::matrix_exp(reshape(times - times[0], {-1, 1, 1}) * a), start);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ode, InDouble)

BOOST_AUTO_TEST_CASE(values_and_gradients_match_the_closed_form) {
  for (const bool adjoint : {false, true}) {
    for (const Tensor& moments :
         {tensor({0.5, 0.6, 0.6, 3.0}), tensor({1.0, -1.0}), tensor({2.0})}) {
      BOOST_TEST_INFO_SCOPE("adjoint " << adjoint << ", at " << moments);
      const Tensors inputs{track(randn({3, 3}) / 2), track(randn({3})), track(moments)};
      const auto results = [&](const auto& path) {
        const Tensor y = path(inputs[0], inputs[1], inputs[2], adjoint);
        Tensors all = grad(sum(square(y)), inputs, {.allow_unused = true});
        all.push_back(y);
        return all;
      };
      const Tensors got = results(linear_path), wanted = results(exact_path);
      for (std::size_t k = 0; k < got.size(); ++k) BOOST_TEST(close(got[k], wanted[k], 1e-5));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_module_passes_gradcheck) {
  for (const bool adjoint : {false, true}) {
    const nn::Linear field(2, 2);
    const auto path = [&](const Tensor& start) {
      return solvers::odeint(
          [=](const Tensor& t, const Tensor& y) { return tanh(field(y)) * cos(t); }, start,
          tensor({0.0, 0.4, 1.0}), {.adjoint = adjoint});
    };
    BOOST_TEST(gradcheck({.order = 2}, path, randn({2})));
  }
}

BOOST_AUTO_TEST_CASE(it_works_under_vmap_and_jvp) {
  const Tensor a = randn({3, 2, 2}), start = randn({2}), v = randn({2, 2}),
               times = tensor({0.0, 0.5, 1.0});
  for (const bool adjoint : {false, true}) {
    const auto results = [&](const auto& path) {
      const auto of_matrix = [&](const Tensor& m) { return path(m, start, times, adjoint); };
      const auto of_rows = [&](const Tensor& m) {
        return vmap(
            [&](const Tensor& row) { return path(m, row, times * square(row[0]), adjoint); })(v);
      };
      return Tensors{slope(vmap(of_matrix), a), slope(of_rows, a[0]),
                     jvp(of_matrix, a[0], v).tangent, jacobian(of_matrix, a[0]),
                     vmap([&](const Tensor& m) { return slope(of_matrix, m); })(a)};
    };
    const Tensors got = results(linear_path), wanted = results(exact_path);
    for (std::size_t k = 0; k < got.size(); ++k)
      BOOST_TEST(close(got[k], wanted[k], 1e-5), "adjoint " << adjoint << ", result " << k);
  }
}

// Integrating this state backwards would multiply its errors by e^2000.
BOOST_AUTO_TEST_CASE(the_adjoint_is_right_for_a_damped_system_and_keeps_no_tape) {
  const Parameter rate(tensor(200.0));
  const auto end = [&](bool adjoint) {
    return solvers::odeint([&](const Tensor& t, const Tensor& y) { return sin(t) - rate * y; },
                           ones({}), tensor({0.0, 10.0}), {.rtol = 1e-5, .adjoint = adjoint})[1];
  };
  const Size before = tape::size();
  const Tensor y = end(true);
  BOOST_TEST(tape::size() - before == 2);
  BOOST_TEST(close(backward(y)[rate], backward(end(false))[rate], 1e-12));
}

BOOST_AUTO_TEST_CASE(the_adjoint_uses_the_weights_of_the_forward_pass) {
  const Parameter rate(tensor(-1.0));
  double factor = 1;
  const auto end = [&] {
    return solvers::odeint([&](const Tensor&, const Tensor& y) { return factor * rate * y; },
                           ones({}), tensor({0.0, 1.0}), {.adjoint = true})[1];
  };
  const Tensor y = end(), again = end();
  rate.assign(tensor(5.0));
  BOOST_TEST(close(backward(y)[rate], exp(tensor(-1.0)), 1e-7));
  factor = 2;
  CHECK_ERROR(backward(again), "odeint", "must not change");
}

BOOST_AUTO_TEST_CASE(a_state_at_rest_has_the_derivatives_of_its_neighbours) {
  const auto swing = [](const Tensor& start) {
    const auto pendulum = [](const Tensor&, const Tensor& y) { return stack({y[1], -sin(y[0])}); };
    return solvers::odeint(pendulum, start, tensor({0.0, 20.0}))[1][0];
  };
  BOOST_TEST(close(slope(swing, zeros({2})), tensor({std::cos(20.0), std::sin(20.0)}), 1e-5));
}

BOOST_AUTO_TEST_CASE(steps_suit_the_derivatives_where_any_would_suit_the_values) {
  for (const DType narrow : {DType::f32, DType::f64}) {
    const DefaultDType chosen(narrow);
    const Tensor times = tensor({0.0, 5.0});
    const auto beside_a_cart = [&](const Tensor& start) {
      const auto f = [](const Tensor&, const Tensor& y) {
        return stack({-0.3 * y[0], 10 * y[2], -10 * y[1]});
      };
      return solvers::odeint(f, start, times)[1][1];
    };
    const auto driven = [&](const Tensor& weight) {
      return solvers::odeint([&](const Tensor& t, const Tensor&) { return weight * cos(20 * t); },
                             zeros({}), times)[1];
    };
    const AllcloseOptions near{.rtol = 0, .atol = narrow == DType::f32 ? 1e-2 : 1e-5};
    BOOST_TEST(allclose(slope(beside_a_cart, tensor({1.0, 0.0, 0.0})),
                        tensor({0.0, std::cos(50.0), std::sin(50.0)}), near));
    BOOST_TEST(allclose(20 * slope(driven, zeros({})), tensor(std::sin(100.0)), near));
    BOOST_TEST(
        allclose(20 * jvp(driven, zeros({}), ones({})).tangent, tensor(std::sin(100.0)), near));
  }
}

BOOST_AUTO_TEST_CASE(a_layer_with_buffers_trains_through_the_adjoint) {
  const nn::Sequential field{nn::spectral_norm(nn::Linear(3, 3)), nn::BatchNorm1d(3), relu};
  const Tensor start = randn({4, 3});
  optim::Adam adam({.lr = 0.05});
  const auto loss = [&] {
    return mean(
        square(solvers::odeint([&](const Tensor&, const Tensor& y) { return field(y); }, start,
                               tensor({0.0, 0.2}), {.rtol = 1e-5, .adjoint = true})));
  };
  const double before = loss().item();
  for (int step = 0; step < 5; ++step) adam.step(field, backward(loss()));
  BOOST_TEST(loss().item() < before);
  BOOST_TEST(nn::state_dict(field).at("1.num_batches_tracked").item() == 7);
}

BOOST_AUTO_TEST_CASE(max_step_finds_a_pulse) {
  const auto pulse = [](const Tensor& t, const Tensor&) { return exp(-square(t - 700)); };
  BOOST_TEST(close(solvers::odeint(pulse, zeros({}), tensor({0.0, 1000.0}), {.max_step = 2})[1],
                   tensor(std::sqrt(std::numbers::pi))));
}

BOOST_AUTO_TEST_CASE(f32_stays_f32_even_at_late_times) {
  const Tensor y = solvers::odeint([](const Tensor&, const Tensor& x) { return -x; },
                                   ones({}, DType::f32), tensor({1e9, 1e9 + 1}));
  BOOST_TEST(close(y, to(exp(tensor({0.0, -1.0})), DType::f32), 3e-5));
}

BOOST_AUTO_TEST_CASE(failure_is_an_error_that_says_when) {
  const auto solve = [](const TensorFunction& f, const Tensor& times,
                        const solvers::OdeOptions& options = {}) {
    return solvers::odeint([&](const Tensor&, const Tensor& y) { return f(y); }, track(ones({})),
                           times, options);
  };
  const Tensor times = tensor({0.0, 2.0});
  CHECK_ERROR(solve(square, times, {.rtol = 1e-4}), "odeint", "t = 1", "blow up");
  CHECK_ERROR(solve([](const Tensor& y) { return log(-y); }, times), "t = 0", "not finite");
  CHECK_ERROR(solve([](const Tensor& y) { return -1e6 * y; }, times, {.max_steps = 100}), "stiff");
  CHECK_ERROR(solve(neg, tensor({0.0, 2.0, 1.0})), "all rise or all fall");
  CHECK_ERROR(solve([](const Tensor& y) { return track(y); }, times), "track", "odeint");
  CHECK_ERROR(solve([](const Tensor&) { return ones({2}); }, times), "[2]", "same shape");
}

BOOST_AUTO_TEST_SUITE_END()

// A derivative is a value like any other, and so has derivatives of its own.

#include "support.hpp"

namespace {

Tensor cubes(const Tensor& x) { return sum(x * x * x); }

using Transform = std::function<Tensor(const TensorFunction&, const Tensor&)>;

/// Each gives the derivative of a scalar function of one element.
const std::vector<Transform> first_derivatives{
    [](const TensorFunction& f, const Tensor& x) { return sum(jacobian(f, x)); },
    [](const TensorFunction& f, const Tensor& x) { return jvp(f, x, ones_like(x)).tangent; },
    [](const TensorFunction& f, const Tensor& x) {
      return sum(vjp(f, x).pullback(ones({}, x.dtype())).inputs[0]);
    }};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(nesting, Fixture)

BOOST_AUTO_TEST_CASE(any_three_transforms_give_the_third_derivative) {
  const TensorFunction fourths = [](const Tensor& x) { return sum(square(square(x))); };
  for (const Transform& inner : first_derivatives) {
    for (const Transform& middle : first_derivatives) {
      const TensorFunction second = std::bind_front(middle, std::bind_front(inner, fourths));
      BOOST_TEST(second(tensor({2.0})).item() == 48);
      BOOST_TEST(slope(second, tensor({3.0})).item() == 72);
      for (const Transform& outer : first_derivatives)
        BOOST_TEST(outer(second, tensor({3.0})).item() == 72);
      BOOST_TEST(gradcheck({.order = 2}, second, tensor({0.5})));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_hessian_and_its_product_are_differentiable) {
  const Tensor x = track(tensor({1.0, 2.0})), v = track(tensor({3.0, 5.0}));
  BOOST_TEST(same(grad(sum(hessian(cubes, x)), x), tensor({6.0, 6.0})));
  const Gradients found = backward(sum(hvp(cubes, x, v)));
  BOOST_TEST(same(found[x], 6 * v));
  BOOST_TEST(same(found[v], 6 * x));
}

BOOST_AUTO_TEST_CASE(a_derivative_in_a_loss_trains_the_weights) {
  const Parameter w(tensor({3.0}));
  const auto net = [&](const Tensor& t) { return w * t; };
  const Tensor t = ones({1});
  BOOST_TEST(backward(sum(square(jvp(net, t, t).tangent) + net(t)))[w].item() == 7);
  const auto [value, tangent] = jvp(net, t, t);
  BOOST_TEST(backward(sum(square(tangent) + value))[w].item() == 7);
  BOOST_TEST(backward(sum(square(jacobian(net, t))))[w].item() == 6);
  BOOST_TEST(backward(sum(square(vjp(net, t).pullback(t).inputs[0])))[w].item() == 6);
}

BOOST_AUTO_TEST_CASE(derivatives_in_parameters_nest_too) {
  const Parameter w(tensor({2.0}));
  const std::array model{w};
  const auto loss = [&] { return cubes(w); };
  Gradients direction;
  direction.set(w, ones({1}));
  BOOST_TEST(backward(jvp(loss, model, direction).tangent)[w].item() == 12);
  BOOST_TEST(backward(sum(jacobian(loss, model)[w]))[w].item() == 12);
  BOOST_TEST(backward(sum(hvp(loss, model, direction)[w]))[w].item() == 6);
}

BOOST_AUTO_TEST_CASE(a_pullback_into_a_few_rows_is_differentiable) {
  const nn::Embedding table(100, 2);
  const Tensor ids = tensor({7, 7, 50});
  const auto [value, pullback] = vjp([&](const Tensor& i) { return cubes(table(i)); }, ids);
  const Tensor rows = pullback(ones({})).parameters[table.weight];
  const Tensor uses = unsqueeze(sum(one_hot(ids, 100), 0), 1);
  BOOST_TEST(close(backward(sum(rows))[table.weight], 6 * uses * table.weight));
}

BOOST_AUTO_TEST_CASE(a_later_sweep_sees_the_weights_and_masks_of_the_first) {
  const Parameter w(full({64}, 3.0));
  const auto net = [&](const Tensor& t) { return dropout(square(w) * t, 0.5, true); };
  const Tensor tangent = jvp(net, ones({64}), ones({64})).tangent;
  w.assign(zeros({64}));
  BOOST_TEST(close(backward(sum(tangent))[w], tangent * 2 / 3));
}

BOOST_AUTO_TEST_CASE(a_derivative_is_plain_if_that_is_asked_for_or_nothing_is_tracked) {
  const Tensor x = track(tensor({2.0}));
  BOOST_TEST(jacobian(cubes, x).tracked());
  BOOST_TEST(!jacobian(cubes, x, {.create_graph = false}).tracked());
  BOOST_TEST(!jacobian(cubes, detach(x)).tracked());
  const NoGrad no_grad;
  BOOST_TEST(!hessian(cubes, x).tracked());
  BOOST_TEST(hessian(cubes, x).item() == 12);
}

BOOST_AUTO_TEST_CASE(a_plain_gradient_inside_a_transform_must_say_what_it_means) {
  const Tensor at = tensor({2.0});
  const auto slope_with = [](const BackwardOptions& options) -> TensorFunction {
    return [options](const Tensor& x) { return sum(grad(cubes(x), x, options)); };
  };
  for (const Transform& transform : first_derivatives) {
    CHECK_ERROR(transform(slope_with({}), at), "grad", "create_graph");
    BOOST_TEST(transform(slope_with({.create_graph = true}), at).item() == 12);
    BOOST_TEST(transform(slope_with({.create_graph = false}), at).item() == 0);
  }
  CHECK_ERROR(jacobian([](const Tensor& x) { return slope(cubes, x); }, at), "track", "detach");
  const auto with_other_gradient = [](const Tensor& x) { return x * slope(cubes, ones({1})); };
  BOOST_TEST(jacobian(with_other_gradient, at).item() == 3);
}

BOOST_AUTO_TEST_CASE(a_captured_result_is_not_taken_for_a_constant) {
  const Tensor x = track(tensor({2.0})), y = cubes(x);
  CHECK_ERROR(hessian([&](const Tensor&) { return Tensor(y); }, x), "ignores its argument");
  CHECK_ERROR(jvp([&](const Tensor&) { return 2 * x; }, x, x), "ignores its argument");
  BOOST_TEST(jacobian([](const Tensor&) { return ones({}); }, x).item() == 0);
}

BOOST_AUTO_TEST_CASE(a_backward_function_that_captures_its_result_has_no_second_derivative) {
  const auto own_exp = [](const Tensor& x) {
    const Tensor y = exp(detach(x));
    return sum(record("own_exp", y, wrt(x, [y](const Tensor& dy) { return dy * y; })));
  };
  BOOST_TEST(jvp(own_exp, zeros({1}), ones({1})).tangent.item() == 1);
  CHECK_ERROR(hessian(own_exp, zeros({1})), "own_exp", "(dy, y)");
}

BOOST_AUTO_TEST_CASE(nor_has_one_that_makes_a_factor_from_elements) {
  const auto own_square = [](const Tensor& x) {
    return sum(record("own_square", square(detach(x)),
                      wrt(x, [x](const Tensor& dy) { return dy * tensor({2 * x.item()}); })));
  };
  BOOST_TEST(jvp(own_square, full({1}, 3.0), ones({1})).tangent.item() == 6);
  const auto fourth_power = [&](const Tensor& x) { return square(own_square(x)); };
  CHECK_ERROR(hessian(own_square, ones({1})), "own_square", "elements");
  CHECK_ERROR(hessian(fourth_power, ones({1})), "own_square", "from elements");
}

BOOST_AUTO_TEST_CASE(a_derivative_nests_under_vmap_and_checkpoint) {
  const Tensor xs = track(tensor({{1.0}, {2.0}}));
  const auto first = [](const Tensor& x) { return jacobian(cubes, x); };
  BOOST_TEST(same(grad(sum(vmap(first)(xs)), xs), 6 * xs));
  BOOST_TEST(same(grad(sum(checkpoint(first, xs)), xs), 6 * xs));
}

BOOST_AUTO_TEST_CASE(an_absurd_jacobian_is_refused_at_once) {
  CHECK_ERROR(jacobian([](const Tensor& x) { return sin(x); }, zeros({1'000'000})), "Jacobian");
}

BOOST_AUTO_TEST_SUITE_END()

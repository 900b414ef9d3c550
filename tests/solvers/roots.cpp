// fixed_point, find_root and cg, held to closed forms.

#include "support.hpp"

namespace {

using Solve = std::function<Tensor(const Tensor& a, const Tensor& b)>;

Tensor made_definite(const Tensor& a) {
  return eye(a.size(0), a.dtype()) + matmul(a, transpose(a)) / 20;
}

/// Each gives `inv(made_definite(a)) b`, and its function refers to locals that are gone by then.
const std::map<std::string, Solve> linear_solves{
    {"fixed_point",
     [](const Tensor& a, const Tensor& b) {
       const Tensor m = made_definite(a);
       return solvers::fixed_point([&](const Tensor& z) { return z + (b - matmul(m, z)) / 2; },
                                   zeros(b.shape()));
     }},
    {"find_root",
     [](const Tensor& a, const Tensor& b) {
       const Tensor m = made_definite(a);
       return solvers::find_root([&](const Tensor& z) { return sinh(matmul(m, z)) - sinh(b); },
                                 zeros(b.shape()));
     }},
    {"cg", [](const Tensor& a, const Tensor& b) {
       const Tensor m = made_definite(a);
       return solvers::cg([&](const Tensor& w) { return matmul(m, w); }, b);
     }}};

Tensor exact_solve(const Tensor& a, const Tensor& b) { return linalg::solve(made_definite(a), b); }

Tensor root_of(const Tensor& x) {
  return solvers::find_root([&](const Tensor& r) { return r * r - x; }, ones_like(x));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(roots, InDouble)

BOOST_AUTO_TEST_CASE(each_passes_gradcheck_to_the_third_order) {
  for (const auto& [name, solve] : linear_solves) {
    BOOST_TEST_INFO_SCOPE(name);
    const Tensor a = randn({3, 3}), b = randn({3});
    BOOST_TEST(close(solve(a, b), exact_solve(a, b), 1e-12));
    BOOST_TEST(gradcheck({.order = 2}, solve, a, b));
    BOOST_TEST(gradcheck({.order = 3, .full_jacobian_limit = 0}, solve, a, b));
  }
}

BOOST_AUTO_TEST_CASE(each_nests_with_every_transform) {
  using Transform = std::function<Tensor(const TensorFunction&, const Tensor&)>;
  const Tensor a = randn({3, 3}), v = randn({3, 3}), many = randn({4, 3, 3});
  const auto along = [&](const TensorFunction& f) {
    return [=](const Tensor& x) { return jvp(f, x, v).tangent; };
  };
  const auto total = [](const TensorFunction& f) {
    return [=](const Tensor& x) { return sum(sin(f(x))); };
  };
  const auto pulled = [&](const TensorFunction& f) {
    return [=](const Tensor& x) { return vjp(total(f), x).pullback(ones({})).inputs[0]; };
  };
  const std::vector<Transform> transforms{
      [&](const auto& f, auto x) { return along(f)(x); },
      [&](const auto& f, auto x) { return along(along(f))(x); },
      [&](const auto& f, auto x) { return slope(along(f), x); },
      [&](const auto& f, auto x) { return along(pulled(f))(x); },
      [&](const auto& f, auto x) { return jacobian(f, x); },
      [&](const auto& f, auto x) { return hessian(total(f), x); },
      [&](const auto& f, auto x) { return laplacian(f, x); },
      [&](const auto& f, auto) { return vmap(f)(many); },
      [&](const auto& f, auto) { return vmap(pulled(f))(many); },
      [&](const auto& f, auto) { return vmap(along(f))(many); },
      [&](const auto& f, auto) { return slope(vmap(f), many); },
      [&](const auto& f, auto x) {
        return slope([=](const Tensor& y) { return checkpoint(f, y); }, x);
      }};
  for (const auto& [name, solve] : linear_solves) {
    for (std::size_t k = 0; const Transform& transform : transforms) {
      BOOST_TEST_INFO_SCOPE(name << ", transform " << k++);
      const auto of = [](const Solve& f) {
        return [=](const Tensor& x) { return f(x, cos(x[0])); };
      };
      BOOST_TEST(close(transform(of(solve), a), transform(of(exact_solve), a), 1e-9));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_shared_parameter_gets_the_sum_or_each_examples_own) {
  const Parameter a(randn({3, 3}));
  const Tensor b = randn({4, 3});
  for (const auto& [name, solve] : linear_solves) {
    BOOST_TEST_INFO_SCOPE(name);
    const auto loss = [&](const Solve& f) {
      return [&a, f](const Tensor& x) { return sum(square(f(a, x))); };
    };
    const auto summed = [&](const Solve& f) { return backward(sum(vmap(loss(f))(b)))[a]; };
    const auto apart = [&](const Solve& f) {
      return vmap([&](const Tensor& x) { return grad(loss(f)(x), a); })(b);
    };
    const auto twice = [&](const Solve& f) {
      return backward(sum(square(grad(sum(vmap(loss(f))(b)), a, {.create_graph = true}))))[a];
    };
    BOOST_TEST(close(summed(solve), summed(exact_solve), 1e-9));
    BOOST_TEST(close(apart(solve), apart(exact_solve), 1e-9));
    BOOST_TEST(close(twice(solve), twice(exact_solve), 1e-9));
  }
}

BOOST_AUTO_TEST_CASE(in_f32_each_comes_as_near_as_rounding_lets_it) {
  const DefaultDType narrow(DType::f32);
  for (const auto& [name, solve] : linear_solves) {
    BOOST_TEST_INFO_SCOPE(name);
    const Tensor a = randn({60, 60}) / 4, b = rand({60, 50});
    const auto of = [&](const Solve& f) { return [&](const Tensor& x) { return f(x, b); }; };
    BOOST_TEST(close(solve(a, b), exact_solve(a, b), 1e-4));
    BOOST_TEST(
        allclose(slope(of(solve), a), slope(of(exact_solve), a), {.rtol = 1e-4, .atol = 1e-4}));
  }
}

BOOST_AUTO_TEST_CASE(separate_unknowns_of_all_sizes_each_get_their_digits) {
  const Tensor x = exp(linspace(-30, 30, 3000));
  BOOST_TEST(close(root_of(x) / sqrt(x), ones({3000}), 1e-14));
  BOOST_TEST(close(slope(root_of, x) * sqrt(x), full({3000}, 0.5), 1e-14));
}

BOOST_AUTO_TEST_CASE(the_line_search_tames_newtons_method) {
  BOOST_TEST(
      close(solvers::find_root([](const Tensor& r) { return atan(r - 1); }, tensor({30.0, -4.0})),
            ones({2})));
  BOOST_TEST(
      close(solvers::find_root([](const Tensor& r) { return log(r); }, tensor(50.0)), ones({})));
  const auto valley = [](const Tensor& r) { return stack({10 * (r[1] - square(r[0])), 1 - r[0]}); };
  BOOST_TEST(close(solvers::find_root(valley, tensor({-1.2, 1.0})), ones({2}), 1e-12));
}

BOOST_AUTO_TEST_CASE(a_jacobian_that_krylov_methods_find_hard_is_factored) {
  const Tensor b = track(randn({100}));
  const Tensor r =
      solvers::find_root([&](const Tensor& z) { return roll(z, 1, 0) - b; }, zeros({100}));
  BOOST_TEST(close(r, roll(b, -1, 0), 1e-12));
  BOOST_TEST(close(grad(r[0], b), to(arange(100) == 1, DType::f64), 1e-12));
}

BOOST_AUTO_TEST_CASE(the_function_may_take_a_gradient_or_drop_elements) {
  const Tensor centre = track(tensor({1.0, -2.0}));
  const auto downhill = [&](const Tensor& z) {
    return grad(sum(cosh(z - centre)), z, {.create_graph = true});
  };
  BOOST_TEST(
      close(grad(sum(square(solvers::find_root(downhill, zeros({2})))), centre), 2 * centre));
  const Tensor z =
      solvers::fixed_point([](const Tensor& y) { return 1 + dropout(y, 0.5) / 4; }, zeros({50}));
  BOOST_TEST(close(unique(round(1000 * z)), tensor({1000.0, 2000.0})));
}

BOOST_AUTO_TEST_CASE(a_solution_of_zero_or_of_any_size_is_found) {
  BOOST_TEST(abs(solvers::fixed_point([](const Tensor& z) { return z / 2; }, ones({}))).item() <
             1e-20);
  for (const double size : {0.0, 1e-200, 1e200}) {
    const Tensor w =
        solvers::cg([](const Tensor& x) { return x * tensor({1.0, 4.0}); }, full({2}, size));
    BOOST_TEST(allclose(w, size * tensor({1.0, 0.25}), {.rtol = 1e-13, .atol = 0}));
  }
}

BOOST_AUTO_TEST_CASE(a_layer_inside_trains_and_an_outdated_weight_is_reported) {
  const nn::Linear layer(3, 3);
  const Tensor x = randn({3}), old = layer.weight;
  optim::SGD sgd({.lr = 0.1});
  sgd.step(
      layer,
      backward(sum(solvers::fixed_point([&](const Tensor& z) { return 0.3 * layer(z) + x; }, x))));
  BOOST_TEST(!same(layer.weight, old));
  const Tensor z =
      solvers::find_root([&](const Tensor& r) { return 0.3 * linear(r, old, layer.bias) - r; }, x);
  BOOST_TEST(sgd.update(layer, backward(sum(z))).stale.size() == 1);
}

BOOST_AUTO_TEST_CASE(a_large_unknown_or_equation_does_not_excuse_a_small_one) {
  const DefaultDType narrow(DType::f32);
  const auto mixed = [](const Tensor& z) { return stack({z[0] - 1e5 - z[1], exp(20 * z[1]) - 2}); };
  BOOST_TEST(close(solvers::find_root(mixed, tensor({1e5, 0.5}))[1], tensor(std::numbers::ln2 / 20),
                   1e-4));
  const auto apart = [](const Tensor& z) { return tensor({0.1, 0.9}) * z + tensor({1e6, 1e-3}); };
  BOOST_TEST(close(100 * solvers::fixed_point(apart, zeros({2}))[1], ones({})));
  for (const Size n : {2, 40}) {
    const Tensor units = where(arange(n) == 0, 1e7, 1.0), matrix = eye(n) + rand({n, n}) / n;
    const auto root = [&](const Tensor& p) {
      return solvers::find_root([&](const Tensor& z) { return units * (matmul(matrix, z) - p); },
                                zeros({n}));
    };
    BOOST_TEST(close(slope(root, rand({n})), linalg::solve(transpose(matrix), ones({n})), 1e-4));
  }
  CHECK_ERROR(solvers::fixed_point([](const Tensor& z) { return z + 1; }, tensor(5000.0)),
              "converge");
  CHECK_ERROR(
      solvers::find_root([](const Tensor& z) { return square(z - 1e5) + 1; }, tensor(4000.3)),
      "find_root");
}

BOOST_AUTO_TEST_CASE(a_fine_mesh_is_solved_to_its_own_rounding) {
  const DefaultDevice quick(Device::cpu());
  for (const auto& [narrow, n] : {std::pair(DType::f64, 3000), std::pair(DType::f32, 1500)}) {
    const DefaultDType chosen(narrow);
    const auto bending = [](const Tensor& u) {
      return (2 * u - pad(u, {1, -1}) - pad(u, {-1, 1})) * ((u.numel() + 1) * (u.numel() + 1));
    };
    const Tensor x = slice(linspace(0, 1, n + 2), 0, 1, -1), exact = x * (1 - x) / 2;
    const AllcloseOptions near{.rtol = 0, .atol = narrow == DType::f32 ? 1e-3 : 1e-10};
    BOOST_TEST(allclose(solvers::cg(bending, ones({n})), exact, near));
    BOOST_TEST(
        allclose(solvers::find_root([&](const Tensor& u) { return bending(u) - 1; }, zeros({n})),
                 exact, near));
  }
}

BOOST_AUTO_TEST_CASE(the_graph_is_freed) {
  const Size before = tape::size();
  for (const auto& [name, solve] : linear_solves) {
    const Tensor a = track(randn({3, 3}));
    static_cast<void>(grad(sum(solve(a, ones({3}))), a, {.create_graph = true}));
  }
  BOOST_TEST(tape::size() == before);
}

BOOST_AUTO_TEST_CASE(failure_is_an_error_with_the_residual) {
  const Tensor one = ones({2});
  CHECK_ERROR(
      solvers::fixed_point([](const Tensor& z) { return z + 1; }, one, {.max_iterations = 50}),
      "fixed_point", "50 iterations", "is 1");
  CHECK_ERROR(solvers::fixed_point([](const Tensor& z) { return 2 * z; }, one), "not finite");
  CHECK_ERROR(solvers::find_root([](const Tensor& r) { return r * r + 2; }, one), "find_root",
              "residual");
  CHECK_ERROR(solvers::find_root([](const Tensor& r) { return exp(r); }, one), "200 iterations");
  CHECK_ERROR(solvers::find_root([](const Tensor& r) { return r * r - 2; }, zeros({2})),
              "singular");
  CHECK_ERROR(solvers::find_root([](const Tensor& r) { return sum(r); }, one), "same shape");
  CHECK_ERROR(solvers::find_root([](const Tensor& r) { return tensor(r.item() - 3); }, ones({})),
              "made of ops");
  CHECK_ERROR(solvers::cg([](const Tensor& w) { return w * tensor({1.0, 0.0}); }, one), "cg",
              "residual");
  CHECK_ERROR(solvers::cg([](const Tensor& w) { return w; }, one, {.tolerance = -1}), "tolerance");
}

BOOST_AUTO_TEST_SUITE_END()

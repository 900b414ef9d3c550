#include <future>

#include <spool/autograd/xtensor.hpp>

#include "support.hpp"

namespace {

using Cause = GradcheckResult::Cause;

/// `a * sin(b)`, with one of several faults in its backward functions.
Tensor faulty(const Tensor& a, const Tensor& b, int fault) {
  const auto by_a = [=](const Tensor& dy) {
    if (fault == 0) return 1.001 * dy * sin(b);
    if (fault == 1) return sin(b);
    return fault == 2 ? flip(dy * sin(b), 0) : dy * sin(b);
  };
  const auto by_b = [=](const Tensor& dy) {
    const Tensor right = dy * a * cos(b);
    if (fault == 3) return -right;
    if (fault == 4) return transpose(right);
    return fault == 5 ? with_slice(right, {1, 2}, 0) : right;
  };
  return record("planted", a * sin(b), wrt(a, by_a), wrt(b, by_b));
}

constexpr int wrong_backwards = 6, cut_by_detach = 6, cut_by_omission = 7, fault_kinds = 8,
              no_fault = -1;

/// A random graph with fan-out, views, tied weights, kinked ops and a harmless detach.
struct RandomGraph {
  std::uint32_t seed;
  int fault;
  Parameter weight{randn({3, 3}) / 2};
  SPOOL_FIELDS(weight)

  Tensor planted(const Tensor& a, const Tensor& b) const {
    if (fault == cut_by_detach) return a * sin(detach(b));
    if (fault == cut_by_omission)
      return record("planted", a * sin(b), wrt(a, [b](const Tensor& dy) { return dy * sin(b); }));
    return faulty(a, b, fault);
  }

  Tensor innocent(std::uint32_t kind, const Tensor& a, const Tensor& b) const {
    switch (kind % 12) {
      case 0: return a + b;
      case 1: return tanh(a) * b;
      case 2: return linear(a, weight, b[0]);
      case 3: return matmul(sigmoid(a), transpose(weight));
      case 4: return relu(a) - b;
      case 5: return maximum(a, 0.5 * b);
      case 6: return normalize(a, 0.1);
      case 7: return cat({slice(a, 0, 1), slice(b, 0, 0, 1)});
      case 8: return a / (1 + square(b));
      case 9: return broadcast_to(amax(a, 0), {3, 3}) + gelu(b);
      case 10: return a[tensor({2, 0, 2})] + weight;
      default:
        const Tensor grown = exp(a - detach(amax(a, 1, {.keepdim = true})));
        return grown / sum(grown, 1, {.keepdim = true});
    }
  }

  Tensor operator()(const Tensor& x, const Tensor& y) const {
    std::mt19937 random(seed);
    const std::size_t count = 4 + random() % 12, place = random() % count;
    Tensors nodes{x, y};
    Tensor total = zeros({});
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t first = random() % nodes.size(),
                        second = (first + 1 + random() % (nodes.size() - 1)) % nodes.size();
      const auto kind = static_cast<std::uint32_t>(random());
      nodes.push_back(i == place ? planted(nodes[first] + 0.25, nodes[second])
                                 : innocent(kind, nodes[first], nodes[second]));
      total += sin(nodes.back());
    }
    return total;
  }
};

/// SPOOL_BLAME_GRAPHS asks for a longer trial.
int graph_count() {
  const char* setting = std::getenv("SPOOL_BLAME_GRAPHS");
  return setting == nullptr ? 120 : std::stoi(setting);
}

Tensor scaled_wrongly(const Tensor& x, double factor) {
  return record("almost", x, wrt(x, [factor](const Tensor& dy) { return factor * dy; }));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(gradient_checks, Fixture)

BOOST_AUTO_TEST_CASE(planted_faults_are_named_and_no_other_op_is) {
  int named = 0;
  for (int trial = 0; trial < graph_count(); ++trial) {
    const RandomGraph graph{static_cast<std::uint32_t>(1000 + trial), trial % fault_kinds};
    const GradcheckResult result = gradcheck({.full_jacobian_limit = trial % 3 == 0 ? 500 : 0},
                                             graph, randn({3, 3}), randn({3, 3}));
    if (result.cause != Cause::wrong_backward && result.cause != Cause::cut_graph) {
      BOOST_TEST_MESSAGE("graph " << trial << ": " << result);
      continue;
    }
    BOOST_TEST(result.op == (graph.fault == cut_by_detach ? "detach" : "planted"),
               "graph " << trial << ": " << result);
    if (graph.fault < wrong_backwards)
      BOOST_TEST(result.input == graph.fault / 3, "graph " << trial << ": " << result);
    ++named;
  }
  BOOST_TEST_MESSAGE(named << " of " << graph_count() << " named");
  BOOST_TEST(named >= 0.99 * graph_count());
}

BOOST_AUTO_TEST_CASE(sound_random_graphs_pass) {
  for (int trial = 0; trial < graph_count() / 2; ++trial) {
    const RandomGraph graph{static_cast<std::uint32_t>(trial), no_fault};
    BOOST_TEST(gradcheck({.order = 1 + trial % 2, .full_jacobian_limit = trial % 4 == 0 ? 500 : 0},
                         graph, randn({3, 3}), randn({3, 3})));
  }
}

BOOST_AUTO_TEST_CASE(the_report_gives_the_place_the_input_and_both_values) {
  const int line = __LINE__ + 1;
  const auto twice = [](const Tensor& x) {
    return record("twice", 2 * x, wrt(x, [](const Tensor& dy) { return 3 * dy; }));
  };
  const GradcheckResult result = gradcheck(twice, tensor({1.0}));
  BOOST_TEST((result.cause == Cause::wrong_backward));
  BOOST_TEST(std::abs(result.location.line - line) <= 1);
  BOOST_TEST(close(tensor({result.mismatch.analytic, result.mismatch.numeric}), tensor({3, 2})));
  BOOST_TEST(
      mentions(result.report, {"twice", "gradcheck.cpp:", "input 0", "analytic 3, numeric 2"}));
}

BOOST_AUTO_TEST_CASE(cuts_and_kinks_are_told_from_wrong_backwards) {
  const auto cause_of = [](const TensorFunction& f, const Tensor& x) {
    return gradcheck(f, x).cause;
  };
  BOOST_TEST(
      (cause_of([](const Tensor& x) { return x * detach(x); }, randn({2})) == Cause::cut_graph));
  BOOST_TEST(
      (cause_of([](const Tensor& x) { return x * x.item(); }, randn({})) == Cause::cut_graph));
  BOOST_TEST((cause_of([](const Tensor& x) { return tensor(x.to_vector<double>()); }, randn({2})) ==
              Cause::cut_graph));
  BOOST_TEST(
      (cause_of([](const Tensor& x) { return map_xtensor([](const auto& a) { return a + a; }, x); },
                randn({2})) == Cause::cut_graph));
  BOOST_TEST((gradcheck(sqrt, zeros({2})).cause == Cause::kink));
  BOOST_TEST(
      (cause_of([](const Tensor& x) { return floor(x); }, tensor({1.0, 0.5})) == Cause::kink));
  const GradcheckResult kink =
      gradcheck([](const Tensor& x) { return exp(relu(x)); }, tensor({0.0, 1.0}));
  BOOST_TEST((kink.cause == Cause::kink));
  BOOST_TEST(kink.op == "relu");
  BOOST_TEST(
      gradcheck([](const Tensor& x) { return scaled_wrongly(relu(x), 2); }, tensor({0.0, 1.0}))
          .op == "almost");
  BOOST_TEST((gradcheck(log, -ones({1})).cause == Cause::unusable_function));
}

BOOST_AUTO_TEST_CASE(order_two_catches_a_backward_that_captures_a_plain_value) {
  const auto grown = [](const Tensor& x) {
    const Tensor value = exp(detach(x));
    return record("grown", value,
                  wrt(x, [value = tensor(value.to_vector<double>(), x.shape())](const Tensor& dy) {
                    return dy * value;
                  }));
  };
  BOOST_TEST(gradcheck(grown, randn({3})));
  const GradcheckResult result = gradcheck({.order = 2}, grown, randn({3}));
  BOOST_TEST((result.cause == Cause::cut_graph), result);
  BOOST_TEST(result.op == "grown");
}

BOOST_AUTO_TEST_CASE(the_tolerance_follows_the_size_of_the_gradients) {
  for (const double size : {1e-15, 1.0, 1e15}) {
    for (const double error : {1.0, 1.001}) {
      BOOST_TEST(gradcheck([=](const Tensor& x) { return size * sin(scaled_wrongly(x, error)); },
                           randn({3}))
                     .passed == (error == 1));
      BOOST_TEST(gradcheck([=](const Tensor& x) { return log(scaled_wrongly(x, error)); },
                           size * (1 + rand({3})))
                     .passed == (error == 1));
    }
  }
  BOOST_TEST(
      !gradcheck([](const Tensor& x) { return exp(scaled_wrongly(x, 1.01)); }, full({2}, 1e-12)));
  BOOST_TEST(gradcheck([](const Tensor& x) { return mean(normalize(x)); }, randn({5})));
  BOOST_TEST(gradcheck([](const Tensor& x) { return pow(x, 3); }, zeros({2})));
}

BOOST_AUTO_TEST_CASE(views_masks_integers_and_tuples_are_accepted) {
  const auto f = [](const Tensor& x, const Tensor& ids, int axis) {
    return std::tuple(log_softmax(x, axis), x[ids], ids);
  };
  BOOST_TEST(gradcheck(f, transpose(randn({2, 3})), tensor({2, 2}), 0));
  BOOST_TEST(gradcheck(f, broadcast_to(tensor({1.0, -inf, 0.5}), {3, 3}), tensor({0}), 1));
}

BOOST_AUTO_TEST_CASE(a_module_is_left_as_it_was) {
  const nn::Sequential model{nn::Linear(3, 4), nn::BatchNorm1d(4), nn::Dropout(0.5)};
  const nn::Sequential before = nn::clone(model);
  const Tensor x = randn({5, 3});
  const Generator generator = default_generator();
  BOOST_TEST(gradcheck({.order = 2}, model, x));
  BOOST_TEST(same_state(model, before));
  BOOST_TEST((generator == default_generator()));
  BOOST_TEST(model(x).dtype() == DType::f32);
}

BOOST_AUTO_TEST_CASE(an_undeclared_parameter_fails) {
  struct Forgetful {
    Parameter declared{ones({2})}, forgotten{ones({3, 1})};
    SPOOL_FIELDS(declared)
    Tensor operator()(const Tensor& x) const { return x * declared * forgotten; }
  };
  const GradcheckResult result = gradcheck(Forgetful{}, randn({2}));
  BOOST_TEST((result.cause == Cause::undeclared_parameter));
  BOOST_TEST(mentions(result.report, {"[3, 1]", "gradcheck.cpp"}));
}

BOOST_AUTO_TEST_CASE(a_million_parameters_cost_under_fifty_passes) {
  int passes = 0;
  nn::Sequential model{[&passes](const Tensor& x) { return ++passes, x; }};
  for (int i = 0; i < 16; ++i)
    model.layers.emplace_back(nn::GeluLayer(256, 256, {.normalize = true}));
  BOOST_TEST(gradcheck(model, randn({2, 256})));
  BOOST_TEST(passes < 50);
}

BOOST_AUTO_TEST_CASE(one_wrong_element_in_thousands_is_located) {
  const Parameter weight(randn({70, 70}));
  const auto f = [&](const Tensor& x) {
    return x * hook(weight, [](const Tensor& dy) { return with_slice(dy, {31, 4}, 0); });
  };
  const GradcheckResult result = gradcheck(f, 1 + rand({70}));
  BOOST_TEST(result.op == "hook");
  BOOST_TEST(result.mismatch.index == (Shape{31, 4}));
}

BOOST_AUTO_TEST_CASE(a_huge_mask_hides_no_error_in_the_other_elements) {
  for (const Size count : {4, 600}) {
    for (const double huge : {-1e9, -1e30}) {
      for (const double error : {1.0, 1.003}) {
        const Tensor mask = arange(count) >= count / 4;
        const auto filled = [=](const Tensor& x) {
          return masked_fill(sin(scaled_wrongly(x, error)), mask, huge);
        };
        const auto added = [=](const Tensor& x) {
          return sin(scaled_wrongly(x, error)) + huge * mask;
        };
        BOOST_TEST(gradcheck(filled, randn({count})).passed == (error == 1));
        BOOST_TEST(gradcheck(added, randn({count})).passed == (error == 1));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_check_that_could_not_fail_does_not_pass) {
  const auto shifted = [](double by) {
    return gradcheck([=](const Tensor& x) { return square(x) + by; }, 1 + rand({4}));
  };
  BOOST_TEST(shifted(1e9));
  BOOST_TEST(mentions(shifted(1e13).report, {"failed", "rounding"}));
  BOOST_TEST(mentions(shifted(inf).report, {"failed", "infinite"}));
  BOOST_TEST(gradcheck([](const Tensor& x) { return sum(softmax(x)); }, randn({5})));
}

BOOST_AUTO_TEST_CASE(const_results_are_checked_and_a_path_passes_through) {
  const auto f = [](const Tensor& x, const std::filesystem::path& /*unused*/) {
    return std::pair<Tensor, const Tensor>(x, scaled_wrongly(x, 2));
  };
  BOOST_TEST(gradcheck(f, randn({2}), folder).op == "almost");
}

BOOST_AUTO_TEST_CASE(parameters_as_arguments_or_substitutes_are_checked) {
  const nn::Linear layer(2, 2);
  BOOST_TEST(mentions(gradcheck(layer, Parameter(randn({2}))).report, {"passed", "2 x 8"}));
  const nn::Linear copy = nn::with_parameters(layer, {2 * layer.weight, layer.bias});
  BOOST_TEST(mentions(gradcheck(copy, randn({2})).report, {"passed", "2 x 8"}));
}

BOOST_AUTO_TEST_CASE(a_nan_guard_watches_the_function_and_not_the_check) {
  const NanGuard guard;
  BOOST_TEST(gradcheck(relu, full({2}, -1)));
  CHECK_ERROR(gradcheck(log, full({2}, -1)), "NaN", "log");
}

BOOST_AUTO_TEST_CASE(an_undeclared_dropout_is_pointed_out) {
  struct Forgetful {
    nn::Linear linear{2, 2};
    nn::Dropout dropout{0.5};
    SPOOL_FIELDS(linear)
    Tensor operator()(const Tensor& x) const { return dropout(linear(x)); }
  };
  BOOST_TEST(
      mentions(gradcheck(Forgetful{}, randn({2})).report, {"passed", "Dropout", "SPOOL_FIELDS"}));
  BOOST_TEST(!mentions(gradcheck(nn::Dropout(0.5), randn({2})).report, {"SPOOL_FIELDS"}));
}

BOOST_AUTO_TEST_CASE(rounding_to_f32_is_named_and_a_larger_step_sees_past_it) {
  using Cause = GradcheckResult::Cause;
  const auto in_floats = [](double error) {
    return [error](const Tensor& x) {
      std::vector<float> values = x.to_vector<float>();
      for (float& value : values) value = std::sin(value);
      const Tensor y = record("kernel", to(tensor(values, x.shape()), x.dtype()),
                              wrt(x, [=](const Tensor& dy) { return (1 + error) * dy * cos(x); }));
      return tanh(2 * y) + x;
    };
  };
  const nn::Linear layer(4, 4);
  const auto narrowing = [&](const Tensor& x) { return layer(tanh(to(layer(x), DType::f32))); };
  for (const Size rows : {1, 3, 300}) {
    BOOST_TEST_INFO_SCOPE(rows << " rows");
    const Tensor x = randn({rows, 4});
    for (const auto& result :
         {gradcheck(in_floats(0), x), gradcheck(in_floats(0.05), x), gradcheck(narrowing, x)}) {
      BOOST_TEST((result.cause == Cause::lost_precision), result.report);
      BOOST_TEST(mentions(result.report, {"precision is lost", ".step"}));
    }
    for (const double step : {1e-2, 1e-3}) {
      BOOST_TEST(gradcheck({.step = step}, in_floats(0), x));
      BOOST_TEST(gradcheck({.step = step}, narrowing, x));
      const auto both = [&](const Tensor& t) { return in_floats(0.05)(narrowing(t)); };
      for (const auto& result :
           {gradcheck({.step = step}, in_floats(0.05), x), gradcheck({.step = step}, both, x)})
        BOOST_TEST((result.cause == Cause::wrong_backward && result.op == "kernel"),
                   step << ' ' << result.report);
    }
  }
  CHECK_ERROR(gradcheck({.step = 0}, sin, ones({1})), "step");
}

BOOST_AUTO_TEST_CASE(rounding_never_lets_a_wrong_backward_pass) {
  const auto square_in = [](DType dtype, double factor) {
    return [=](const Tensor& x) {
      const Tensor z = to(x, dtype);
      return record("square", z * z, wrt(z, [=](const Tensor& dy) { return factor * dy * z; }));
    };
  };
  const auto rounds_in_secret = [](const Tensor& x) {
    const Tensor z = to(x, DType::f32);
    return record("square", to(z * z, x.dtype()), wrt(x, [](const Tensor& dy) { return 0 * dy; }));
  };
  for (int seed = 0; seed < 20; ++seed) {
    manual_seed(seed);
    for (const Size count : {1, 3, 37, 600}) {
      BOOST_TEST_INFO_SCOPE("seed " << seed << ", " << count << " elements");
      const Tensor x = randn({count});
      for (const double factor : {-2, 0, 3}) {
        const auto squares = square_in(DType::f32, factor);
        BOOST_TEST(!gradcheck(squares, x));
        BOOST_TEST(!gradcheck([&](const Tensor& t) { return sum(squares(t)); }, x));
      }
      BOOST_TEST(!gradcheck(rounds_in_secret, x));
      for (const DType dtype : {DType::f16, DType::bf16}) {
        for (const double factor : {-2, 0, 2}) {
          const GradcheckResult result = gradcheck({.step = 1e-3}, square_in(dtype, factor), x);
          BOOST_TEST(mentions(result.report, {"failed", "16 bits"}));
        }
      }
    }
  }
  // Nothing is lost beside a kink, nor in a narrow copy that carries no gradient.
  BOOST_TEST(gradcheck(relu, tensor({-2e-7, 1.0, -1.0}, DType::f64)));
  BOOST_TEST(gradcheck([](const Tensor& x) { return where(to(x, DType::bf16) > 0, x, 2 * x); },
                       tensor({-0.5, 1.5})));
}

BOOST_AUTO_TEST_CASE(nan_through_an_unchosen_branch_is_explained) {
  const Tensor x = tensor({-1.0, 2.0});
  const std::vector<TensorFunction> unsafe{
      [](const Tensor& t) { return where(t > 0, sqrt(t), 0); },
      [](const Tensor& t) { return where(t > 0, exp(sqrt(t)), t); },
      [](const Tensor& t) { return where(t == -1, 0, 1 / (t + 1)); }};
  for (const TensorFunction& f : unsafe) {
    const GradcheckResult result = gradcheck(f, x);
    BOOST_TEST((result.cause == GradcheckResult::Cause::unchosen_branch), result.report);
    BOOST_TEST(result.op == "where");
  }
  BOOST_TEST(
      gradcheck([](const Tensor& t) { return where(t > 0, sqrt(where(t > 0, t, 1)), 0); }, x));
}

BOOST_AUTO_TEST_CASE(a_step_that_leaves_the_domain_is_shortened) {
  for (const Size count : {8, 20, 40}) {
    const Tensor points = linspace(0, 1, count, DType::f64);
    const Tensor kernel =
        exp(-square(points - unsqueeze(points, 1))) + 1e-6 * eye(count, DType::f64);
    BOOST_TEST(gradcheck([](const Tensor& k) { return linalg::cholesky(k); }, kernel));
  }
}

Tensor scaling_gradient(const Tensor& x, double factor) {
  return record("planted", detach(x), wrt(x, [factor](const Tensor& dy) { return dy * factor; }));
}

BOOST_AUTO_TEST_CASE(rounding_to_f32_hides_no_branch) {
  const auto with_factor = [](double factor) {
    return [factor](const Tensor& x) {
      return x + to(to(scaling_gradient(x, factor), DType::f32) + 100, x.dtype());
    };
  };
  BOOST_TEST(!gradcheck(with_factor(0), tensor({0.5, 1.0, 2.0})));
  BOOST_TEST(!gradcheck({.step = 1e-3}, with_factor(0), tensor({0.5, 1.0, 2.0})));
}

BOOST_AUTO_TEST_CASE(a_fault_on_another_thread_fails_and_blames_no_other_op) {
  const auto elsewhere = [](const auto& x) {
    return std::async(std::launch::async, [&] { return scaling_gradient(square(x), 3); }).get();
  };
  const Parameter w(tensor({1.0, 2.0}));
  const Tensor at = tensor({1.0, 2.0});
  const GradcheckResult in_weight =
      gradcheck([&](const Tensor& x) { return x * w + elsewhere(w); }, at);
  BOOST_TEST((!in_weight && mentions(in_weight.report, {"another thread"})));
  const GradcheckResult in_input = gradcheck([&](const Tensor& x) { return x + elsewhere(x); }, at);
  BOOST_TEST((!in_input && in_input.op.empty()), in_input.report);
}

BOOST_AUTO_TEST_CASE(an_overflow_is_named_as_one) {
  const auto grows = [](const Tensor& x) { return exp(x); };
  BOOST_TEST(mentions(gradcheck(grows, tensor({1.0, 800.0})).report, {"exp", "overflows"}));
}

BOOST_AUTO_TEST_CASE(an_absurd_order_is_refused) {
  const auto bend = [](const Tensor& x) { return tanh(x); };
  BOOST_TEST(gradcheck({.order = 6}, bend, tensor({0.5})));
  CHECK_ERROR(gradcheck({.order = 40}, bend, tensor({0.5})), "40", "at most 6");
}

BOOST_AUTO_TEST_SUITE_END()

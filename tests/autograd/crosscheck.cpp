#include "borrowed_backend.hpp"
#include "op_table.hpp"

namespace {

using Part = CrosscheckResult::Part;

/// A device whose products of one row come out with their sums in the wrong lanes.
class PermutedSums final : public BorrowedBackend {
 public:
  PermutedSums() : BorrowedBackend("permuted") {}

  Tensor batched_product(const Tensor& a, const Tensor& b, const Shape& batch) override {
    Tensor right = Backend::batched_product(a, b, batch);
    if (a.size(-2) != 1 || b.size(-1) != 16) return right;
    return take(right, right.rank() - 1,
                to(tensor({0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15}), device()));
  }
};

/// A determinant whose gradient takes the size from one factorisation, in f64, and the inverse from
/// another. Near a singular matrix in f32, the two disagree.
constexpr int careless_line = __LINE__ + 4;
Tensor careless_det(const Tensor& a) {
  const Tensor value = to(linalg::det(to(detach(a), DType::f64)), a.dtype());
  const Tensor slope = value * transpose(linalg::inv(detach(a)));
  return record("careless_det", value, wrt(a, [slope](const Tensor& dy) { return dy * slope; }));
}

/// `f`, as an op whose value in f32 is what `spoil` makes of the right one.
Tensor spoilt(const TensorFunction& f, const Tensor& x, const TensorFunction& spoil) {
  const Tensor right = f(detach(x));
  return record("spoilt", x.dtype() == DType::f32 ? spoil(right) : right,
                wrt(x, [=](const Tensor& dy) { return vjp(f, detach(x)).pullback(dy).inputs[0]; }));
}

Tensor scaled_in_f32(const Tensor& x, double factor) {
  return spoilt(std::identity{}, x, [=](const Tensor& y) { return y * factor; });
}

/// Passes, with every op matched and every gradient checked.
Verdict passes_fully(const CrosscheckResult& result) {
  return {result.passed && result.report.find('\n') == std::string::npos, result.report};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(crosschecks, OnCpu)

BOOST_AUTO_TEST_CASE(a_permuted_sum_is_named_with_the_line_that_called_it) {
  PermutedSums faulty;
  const DefaultDevice there(faulty.device());
  const nn::Linear first(4, 8), second(8, 16), third(16, 2);
  constexpr int line = __LINE__ + 3;
  const auto model = [&](const Tensor& x) {
    const Tensor hidden = tanh(first(x));
    const Tensor wide = second(hidden);
    return third(relu(wide));
  };
  const CrosscheckResult result = crosscheck(model, randn({1, 4}));
  BOOST_TEST(!result);
  BOOST_TEST((result.part == Part::value));
  BOOST_TEST(result.op == "linear");
  BOOST_TEST(std::string_view(result.location.file).ends_with("tests/autograd/crosscheck.cpp"));
  BOOST_TEST(result.location.line == line);
  BOOST_TEST(
      mentions(result.report, {"f32 [1, 8], f32 [16, 8]", "8 of 16 elements", "on permuted"}));
  BOOST_TEST(passes_fully(crosscheck(model, randn({2, 4}))));
}

BOOST_AUTO_TEST_CASE(a_built_in_layer_is_found_by_its_path_and_where_it_was_made) {
  PermutedSums faulty;
  const DefaultDevice there(faulty.device());
  constexpr int line = __LINE__ + 1;
  const nn::Linear wide(8, 16);
  const nn::Sequential model{nn::Linear(4, 8), wide, nn::Linear(16, 2)};
  const CrosscheckResult result = crosscheck(model, randn({1, 4}));
  BOOST_TEST(result.location.line == line);
  BOOST_TEST(mentions(result.report, {"wrong value in linear", "nearest parameter is 1."}));
}

BOOST_AUTO_TEST_CASE(a_gradient_that_is_wrong_only_in_f32_is_named) {
  const Tensor nearly_singular = tensor({{0.2, 0.1, 0.5}, {0.4, 0.4, 0.3}, {0.6, 0.5, 0.8}});
  const auto loss = [](const Tensor& a) { return exp(careless_det(a * 1)); };
  BOOST_TEST(gradcheck(loss, nearly_singular + eye(3)));
  BOOST_TEST(crosscheck(loss, nearly_singular + eye(3)));
  const CrosscheckResult result = crosscheck(loss, nearly_singular);
  BOOST_TEST((result.part == Part::gradient));
  BOOST_TEST(result.op == "careless_det");
  BOOST_TEST(result.input == 0);
  BOOST_TEST(result.location.line == careless_line);
  BOOST_TEST(crosscheck([](const Tensor& a) { return exp(linalg::det(a)); }, nearly_singular));
}

BOOST_AUTO_TEST_CASE(an_unstable_formula_is_named_only_where_it_is_unstable) {
  const auto variance = [](const Tensor& x) {
    const Tensor plain = detach(x), center = mean(plain);
    return record("one_pass_variance", mean(square(plain)) - square(center),
                  wrt(x, [=](const Tensor& dy) { return dy * 2 * (plain - center) / 50; }));
  };
  const Tensor x = randn({50});
  BOOST_TEST(crosscheck(variance, x));
  BOOST_TEST(crosscheck(variance, x + 1e4).op == "one_pass_variance");
  BOOST_TEST(crosscheck({.roundings = 1e6}, variance, x + 1e4));
  BOOST_TEST(crosscheck([](const Tensor& y) { return var(y); }, x + 1e4));
}

BOOST_AUTO_TEST_CASE(a_sensitive_element_does_not_excuse_the_others) {
  const auto blamed = [](const TensorFunction& f, const Tensor& x, const TensorFunction& spoil) {
    BOOST_TEST(crosscheck([&](const Tensor& y) { return spoilt(f, y, std::identity{}); }, x));
    return crosscheck([&](const Tensor& y) { return spoilt(f, y, spoil); }, x).op;
  };
  const Tensor padded = randn({3, 6}) + tensor({{0.0}, {0.0}, {-1e9}}), w = randn({8, 8});
  BOOST_TEST(blamed([](auto& x) { return softmax(x); }, padded,
                    [](auto& y) { return flip(y, 1); }) == "spoilt");
  BOOST_TEST(blamed([](auto& x) { return exp(x); }, tensor({0.0, 1.0, 2.0, 14.0}),
                    [](auto& y) { return where(y < 9, 0, y); }) == "spoilt");
  BOOST_TEST(blamed([&](auto& x) { return matmul(x, w); }, randn({2, 8}) * tensor({{1000}, {1}}),
                    [](auto& y) { return y * tensor({{1.0}, {1.01}}); }) == "spoilt");
}

BOOST_AUTO_TEST_CASE(a_fault_that_no_gradient_reaches_is_still_named) {
  const Tensor x = randn({8});
  for (const TensorFunction& f :
       std::vector<TensorFunction>{[](auto& y) { return y + detach(scaled_in_f32(y, 1.02)); },
                                   [](auto& y) { return where(scaled_in_f32(y, -1) > 0, y, 0); },
                                   [](auto& y) { return argmax(scaled_in_f32(y, -1), 0); },
                                   [](auto& y) {
                                     const NoGrad no_grad;
                                     return scaled_in_f32(y, 1.02);
                                   }}) {
    BOOST_TEST(crosscheck(f, x).op == "spoilt");
  }
}

BOOST_AUTO_TEST_CASE(gradients_that_cancel_raise_no_alarm) {
  for (int trial = 0; trial < 40; ++trial) {
    const nn::Sequential model{nn::Linear(4, 16), nn::BatchNorm1d(16)};
    BOOST_TEST(crosscheck(nn::BatchNorm1d(16), randn({2, 16})));
    BOOST_TEST(crosscheck(model, randn({2, 4})));
    BOOST_TEST(crosscheck([&](const Tensor& x) { return sum(square(model(x))); }, randn({8, 4})));
  }
}

BOOST_AUTO_TEST_CASE(badly_conditioned_matrices_raise_no_alarm) {
  using namespace linalg;
  for (int trial = 0; trial < 20; ++trial) {
    const Tensor low = matmul(randn({6, 2}), randn({2, 6})), nearly = low + 1e-3 * randn({6, 6});
    const Tensor graded = randn({6, 6}) * pow(10, -arange(6.0)), b = randn({6, 2});
    BOOST_TEST(crosscheck([](const Tensor& a) { return svd(a).s; }, low));
    for (const Tensor& a : {nearly, graded, transpose(graded)}) {
      BOOST_TEST(
          crosscheck([&](const Tensor& m) { return Tensors{solve(m, b), inv(m), det(m)}; }, a));
      BOOST_TEST(crosscheck(
          [](const Tensor& m) { return Tensors{qr(m).r, svdvals(m), eigvalsh(m + transpose(m))}; },
          a));
    }
  }
}

BOOST_AUTO_TEST_CASE(both_checks_let_tensors_meet_as_the_program_does) {
  const nn::Linear here(2, 2), there = nn::to(nn::Linear(2, 2), Device::reference());
  const auto moving = [&](const Tensor& x) { return here(to(x, Device::cpu())); };
  const Tensor x = randn({3, 2});
  BOOST_TEST(gradcheck({.order = 2}, there, x));
  BOOST_TEST(passes_fully(crosscheck(there, x)));
  BOOST_TEST(passes_fully(crosscheck(moving, x)));
  CHECK_ERROR(there(track(x)), "tracked");
}

BOOST_AUTO_TEST_CASE(a_cache_is_followed) {
  const auto decode = [](const Tensor& x) {
    nn::KVCache cache;
    cache.append(x, x);
    cache.append(2 * x, x);
    return scaled_dot_product_attention(x, cache.keys(), cache.values());
  };
  BOOST_TEST(passes_fully(crosscheck(decode, randn({1, 2, 3, 4}))));
}

BOOST_AUTO_TEST_CASE(an_overflow_is_named) {
  const CrosscheckResult result =
      crosscheck([](const Tensor& x) { return log(1 + exp(x)); }, tensor({1.0, 100.0}));
  BOOST_TEST(mentions(result.report, {"wrong value in exp", "[1]", "inf in f32"}));
}

BOOST_AUTO_TEST_CASE(every_op_passes_in_each_float_dtype) {
  for (const DType dtype : {DType::f32, DType::f64, DType::bf16}) {
    for (const OpCheck& check : op_checks) {
      BOOST_TEST_INFO_SCOPE(check.call << " in " << dtype);
      const Tensor x = randn({3, 3}, dtype), y = randn({3, 3}, dtype),
                   p = to(0.1 + 0.8 * rand({3, 3}), dtype);
      BOOST_TEST(passes_fully(crosscheck(check.run, x, y, p)));
    }
  }
}

BOOST_AUTO_TEST_CASE(every_layer_passes) {
  using namespace nn;
  const Tensor x = randn({5, 4, 16}), image = randn({2, 16, 6, 6});
  for (const Layer& layer : std::vector<Layer>{
           Linear(16, 40), Affine(16, 2, {.dropout = 0.5}), GeluLayer(16, 3, {true, 0.2}),
           Dropout(0.3), LayerNorm1D(16), RMSNorm(16), GroupNorm(2, 4), BatchNorm1d(4),
           Conv1d(4, 2, 2, {.padding = Padding::same()}), MaxPool1d(2), AvgPool1d(2),
           Residual(Linear(16, 16)), MultiheadAttention(16, 2, {.dropout = 0.2}), RNNCell(16, 8),
           GRUCell(16, 8), TransformerEncoderLayer(16, 2, {.dim_feedforward = 24})}) {
    BOOST_TEST(passes_fully(crosscheck(layer, x)));
    set_training(layer, false);
    BOOST_TEST(passes_fully(crosscheck(layer, x)));
  }
  for (const Layer& layer :
       std::vector<Layer>{Conv2d(16, 4, {2, 3}, {.groups = 2}), Conv2d(16, 16, 3, {.groups = 16}),
                          ConvTranspose2d(16, 1, 2, {.stride = 2, .output_padding = 1}),
                          Sequential{Conv2d(16, 16, 3), BatchNorm2d(16), relu, MaxPool2d(2),
                                     AvgPool2d(2), Flatten()}}) {
    BOOST_TEST(passes_fully(crosscheck(layer, image)));
  }
  BOOST_TEST(
      passes_fully(crosscheck(TransformerDecoderLayer(16, 2, {.dim_feedforward = 8}), x, x)));
  BOOST_TEST(passes_fully(crosscheck(Embedding(5, 2), tensor({{0, 4}, {4, 1}}))));
  BOOST_TEST(
      passes_fully(crosscheck(LSTMCell(16, 2), x[0], LSTMState{randn({4, 2}), randn({4, 2})})));
  BOOST_TEST(passes_fully(crosscheck(RNN(16, 8), x)));
  BOOST_TEST(passes_fully(crosscheck(GRU(16, 8, {.num_layers = 2, .dropout = 0.5}), x)));
  const LSTM lstm(16, 8, {.num_layers = 2, .bidirectional = true, .proj_size = 2});
  BOOST_TEST(passes_fully(crosscheck(lstm, x, LSTMState{}, Lengths{1, 3, 5, 5})));
  BOOST_TEST(passes_fully(crosscheck(to(Linear(16, 40), DType::bf16), x)));
}

BOOST_AUTO_TEST_CASE(noise_checkpoints_and_inner_derivatives_pass) {
  const nn::Linear layer(3, 3);
  const Tensor x = randn({40, 3});
  BOOST_TEST(passes_fully(
      crosscheck([](const Tensor& y) { return tanh(y + randn(y.shape(), y.dtype())); }, x)));
  BOOST_TEST(passes_fully(crosscheck([&](const Tensor& y) { return checkpoint(layer, y); }, x)));
  BOOST_TEST(passes_fully(crosscheck(
      [&](const Tensor& y) { return grad(sum(tanh(layer(y))), y, {.create_graph = true}); }, x)));
}

BOOST_AUTO_TEST_CASE(the_model_and_the_generator_are_left_as_they_were) {
  const nn::Sequential model{nn::BatchNorm1d(3), nn::Dropout(0.5)}, before = nn::clone(model);
  const Tensor x = randn({8, 3});
  const auto position = default_generator().position();
  BOOST_TEST(crosscheck(model, x));
  BOOST_TEST(same_state(model, before));
  BOOST_TEST(default_generator().position() == position);
}

BOOST_AUTO_TEST_CASE(what_cannot_be_checked_is_said) {
  const Tensor x = randn({4}), captured = track(randn({4}));
  CHECK_ERROR(crosscheck([&](const Tensor& y) { return y * captured; }, x), "captured", "detach");
  CHECK_ERROR(crosscheck({.roundings = 0}, tanh, x), "roundings");
  Generator own(1);
  const auto unrepeatable = [&](const Tensor& y) { return y + randn({4}, DType::f32, own); };
  BOOST_TEST(mentions(crosscheck(unrepeatable, x).report, {"failed", "two runs"}));
  const auto in_floats = [](const Tensor& y) {
    return record("copy", tensor(y.to_vector<float>()),
                  wrt(y, [](const Tensor& dy) { return dy; }));
  };
  BOOST_TEST(mentions(crosscheck(in_floats, x).report, {"copy", "compared with itself"}));
  const auto by_dtype = [](const Tensor& y) { return y.dtype() == DType::f32 ? sin(y) : cos(y); };
  BOOST_TEST(crosscheck(by_dtype, x).op == "sin");
}

BOOST_AUTO_TEST_CASE(digits_that_are_lost_between_ops_fail) {
  const auto there_and_back = [](double offset) {
    return crosscheck([=](const Tensor& x) { return (x + offset) - offset; },
                      tensor({1.0, 2.0, 3.0}));
  };
  BOOST_TEST(there_and_back(1));
  BOOST_TEST(mentions(there_and_back(1e8).report, {"digits are lost in sub"}));
  const nn::BatchNorm2d norm(2);
  BOOST_TEST(crosscheck([&](const Tensor& x) { return sum(norm(x)); }, rand({2, 2, 32, 32})));
  const auto naive_variance = [](const Tensor& x) { return mean(square(x)) - square(mean(x)); };
  BOOST_TEST(crosscheck(naive_variance, randn({50})));
  BOOST_TEST(!crosscheck([&](const Tensor& x) { return naive_variance(x + 1e4); }, randn({50})));
}

BOOST_AUTO_TEST_SUITE_END()

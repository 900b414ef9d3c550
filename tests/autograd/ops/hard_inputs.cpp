// Holds every op's value and gradient in f32 to its own in f64, on inputs that are hard on floats.

#include "op_table.hpp"

namespace {

constexpr double rounding = std::numeric_limits<float>::epsilon();

bool is_one_of(const OpCheck& op, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return op.call.starts_with(start); });
}

/// The float outputs, then the gradients of a fixed sum of them; nothing if the op refuses.
Tensors results_of(const OpCheck& op, Tensors inputs, DType dtype) try {
  for (Tensor& input : inputs) input = track(to(input, dtype));
  Generator generator = default_generator();
  Tensors results = op.run(inputs[0], inputs[1], inputs[2]);
  std::swap(default_generator(), generator);
  std::erase_if(results, [](const Tensor& y) { return !is_floating(y.dtype()); });
  // The signs of such vectors are arbitrary.
  if (is_one_of(op, {"eigh(", "svd("})) {
    for (Tensor& result : results) result = abs(result);
  }
  Tensor loss = zeros({}, dtype);
  Generator weights(1);
  for (const Tensor& y : results) loss += sum(y * (0.5 + rand(y.shape(), DType::f32, weights)));
  for (const Tensor& gradient : grad(loss, inputs, {.allow_unused = true}))
    results.push_back(gradient);
  for (Tensor& result : results) result = to(detach(result), DType::f64);
  return results;
} catch (const Error&) {
  return {};
}

double size_of(const Tensor& x) {
  return x.numel() == 0 ? 0 : amax(where(isfinite(x), abs(x), 0)).item();
}

/// How an input may differ after one rounding.
using Jostle = Tensor (*)(const Tensor&);
Tensor each_apart(const Tensor& x) {
  return x * (1 + rounding * sign(randn(x.shape(), DType::f64)));
}
Tensor all_alike(const Tensor& x) { return x * (1 + rounding * sign(randn({}, DType::f64))); }

/// An error is excused if a hundred roundings of the inputs, or of the largest result, would
/// explain it. Returns how many elements were compared.
Size compare(const OpCheck& op, Tensors inputs, Jostle perturbation) {
  for (Tensor& input : inputs) input = to(to(input, DType::f32), DType::f64);
  const Tensors exact = results_of(op, inputs, DType::f64),
                rough = results_of(op, inputs, DType::f32);
  if (exact.empty() || rough.empty()) return 0;
  Tensors spreads;
  for (const Tensor& result : exact) spreads.push_back(zeros_like(result));
  const Generator draws = default_generator();
  for (int probe = 0; probe < 4; ++probe) {
    manual_seed(probe);
    const Tensors near{perturbation(inputs[0]), perturbation(inputs[1]), perturbation(inputs[2])};
    default_generator() = draws;
    const Tensors moved = results_of(op, near, DType::f64);
    if (moved.empty()) return 0;
    for (std::size_t k = 0; k < exact.size(); ++k)
      spreads[k] = maximum(spreads[k], abs(moved[k] - exact[k]));
  }
  const std::size_t outputs = exact.size() - inputs.size();
  double output_size = 0;
  Size compared = 0;
  for (std::size_t k = 0; k < exact.size(); ++k) {
    double size = size_of(exact[k]);
    if (k < outputs) output_size = std::max(output_size, size);
    if (output_size > 1e37) break;
    // A slope that is far below the outputs over the inputs is what is left of a cancellation.
    if (k >= outputs)
      size = std::max(size, output_size / std::max(size_of(inputs[k - outputs]), 1.0));
    const Tensor counts = (abs(exact[k]) < 1e37) & isfinite(spreads[k]);
    const double allowed = 100 * (size_of(spreads[k]) + rounding * size) + 1e-35;
    BOOST_TEST_INFO((k < outputs ? "output " : "gradient ") << (k < outputs ? k : k - outputs));
    BOOST_TEST(allclose(where(counts, rough[k], 0), where(counts, exact[k], 0),
                        {.rtol = 0, .atol = allowed}));
    compared += static_cast<Size>(sum(counts).item());
  }
  return compared;
}

void compare_all(const std::function<Tensor()>& draw, Jostle perturbation = each_apart,
                 std::initializer_list<std::string_view> ill_posed = {}) {
  for (int seed = 0; seed < 3; ++seed) {
    Size compared = 0;
    manual_seed(seed);
    const Tensors inputs{draw(), draw(), 0.1 + 0.8 * rand({3, 3})};
    for (const OpCheck& op : op_checks) {
      if (is_one_of(op, ill_posed)) continue;
      BOOST_TEST_CONTEXT(op.call << ", seed " << seed) {
        compared += compare(op, inputs, perturbation);
      }
    }
    BOOST_TEST(compared > 20 * std::ssize(op_checks));
  }
}

constexpr Size length = Size{1} << 20;

Tensor rows(const Tensor& x, Size width) { return reshape(x, {-1, width}); }
Tensor images(const Tensor& x, Size channels) { return reshape(x, {-1, channels, 16, 4}); }
Tensor some(const Tensor& x, const Shape& shape) {
  return reshape(slice(x, 0, 0, shape.numel()), shape);
}
Tensor same_place(const Shape& shape) { return zeros(shape, DType::i64); }

// clang-format off
const std::vector<OpCheck> long_checks{
    OP(sum(x)), OP(sum(rows(x, 2), 0)), OP(mean(rows(x, 64), 0)), OP(cumsum(x, 0)), OP(var(p)), OP(logsumexp(x)),
    OP(vector_norm(x)), OP(softmax(x)), OP(log_softmax(x)), OP(normalize(p)), OP(rms_norm(x, {length})),
    OP(x * y[0]), OP(mse_loss(x, p)), OP(batch_norm(rows(p, 2), {}, {}, some(y, {2}), some(x, {2}))),
    OP(scatter_add(some(y, {1}), 0, same_place({length}), x)), OP(index_add(some(y, {1}), 0, same_place({length}), x)),
    OP(gather(x, 0, same_place({length}))), OP(embedding(same_place({length / 4}), rows(x, 4))),
    OP(matmul(x, y)), OP(matmul(some(x, {length / 4}), rows(y, 4))), OP(matmul(transpose(rows(x, 2)), rows(y, 2))),
    OP(linear(rows(x, 4), some(y, {3, 4}), some(p, {3}))),
    OP(conv2d(images(x, 1), some(y, {1, 1, 3, 3}), some(p, {1}))), OP(conv2d(images(x, 4), some(y, {8, 4, 1, 1}))),
    OP(conv2d(images(x, 16), some(y, {16, 1, 3, 3}), {}, {.groups = 16})),
    OP(avg_pool1d(unsqueeze(x, 0), length)),
    OP(scaled_dot_product_attention(some(y, {2, 1}), rows(p, 1), rows(p * x, 1)))};
// clang-format on

}  // namespace

BOOST_FIXTURE_TEST_SUITE(hard_inputs, Fixture)

BOOST_AUTO_TEST_CASE(nearly_singular) {
  const auto of_rank_two = [] { return matmul(randn({3, 2}), randn({2, 3})); };
  // A singular value has a kink at zero, and rounding picks the side.
  compare_all(of_rank_two, each_apart, {"svdvals("});
  compare_all([&] { return of_rank_two() + 1e-4 * randn({3, 3}); });
}

BOOST_AUTO_TEST_CASE(huge) {
  for (const double size : {30.0, 1e6, 1e18}) {
    BOOST_TEST_CONTEXT(size) {
      compare_all([=] { return size * randn({3, 3}); });
    }
  }
}

BOOST_AUTO_TEST_CASE(with_squares_out_of_range) {
  // Attention's scores are such squares.
  compare_all([] { return 1e30 * randn({3, 3}); }, each_apart, {"scaled_dot"});
}

BOOST_AUTO_TEST_CASE(tiny) {
  for (const double size : {1e-6, 1e-25}) {
    BOOST_TEST_CONTEXT(size) {
      compare_all([=] { return size * randn({3, 3}); });
    }
  }
}

BOOST_AUTO_TEST_CASE(constant) {
  // Such a matrix has repeated eigenvalues and no vectors of its own. Its scores swallow a mask.
  for (const double value : {0.0, 0.1, 101325.3}) {
    BOOST_TEST_CONTEXT(value) {
      compare_all([=] { return full({3, 3}, value); }, all_alike,
                  {"eigh(", "eigvalsh(", "svd(", "qr(", "scaled_dot"});
    }
  }
}

BOOST_AUTO_TEST_CASE(very_long) {
  const Tensors inputs{full({length}, 0.1), full({length}, 0.7), rand({length})};
  for (const OpCheck& op : long_checks) {
    BOOST_TEST_CONTEXT(op.call) {
      const Tensors exact = results_of(op, inputs, DType::f64),
                    rough = results_of(op, inputs, DType::f32);
      BOOST_REQUIRE(!exact.empty() && exact.size() == rough.size());
      for (std::size_t k = 0; k < exact.size(); ++k) {
        BOOST_TEST_INFO("result " << k);
        const double allowed = 1e-4 * std::max(size_of(exact[k]), size_of(exact[0]) / length);
        BOOST_TEST(size_of(rough[k] - exact[k]) <= allowed);
        BOOST_TEST(all(isfinite(rough[k])).item() == 1);
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

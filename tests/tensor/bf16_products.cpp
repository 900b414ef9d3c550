// Each case runs with the instruction emulated, and also with the CPU's own if it has one.

#include <spool/tensor/kernels/products/rounding.hpp>

#include "support.hpp"

namespace {

using kernels::Bf16;

struct InBf16 {
  explicit InBf16(Bf16 how) {
    kernels::emulate_bf16(how == Bf16::emulated);
    Device::cpu().allow_bf16();
  }
  InBf16(const InBf16&) = delete;
  InBf16& operator=(const InBf16&) = delete;
  ~InBf16() { Device::cpu().allow_bf16(false); }
};

void in_each_way(const std::function<void()>& check) {
  for (const Bf16 how : {Bf16::emulated, Bf16::native}) {
    const InBf16 rounding(how);
    BOOST_TEST_INFO_SCOPE((how == Bf16::native ? "native" : "emulated"));
    if (kernels::bf16_in_use() == how) check();
  }
}

Tensor nearest_bf16(const Tensor& x) { return to(to(x, DType::bf16), DType::f64); }

double error_in_norm(const Tensor& x, const Tensor& exact) {
  return sqrt(sum(square(x - exact)) / sum(square(exact))).item();
}

/// The value and each gradient are off by about bf16's rounding: no more, and not far less.
/// In PyTorch, these convolutions are off by 0.003 in bf16, and these attentions by up to 0.0064.
void check_rounded(const std::function<Tensor(const Tensors&)>& f, const Tensors& inputs) {
  const auto results_in = [&](DType dtype) {
    Tensors own;
    for (const Tensor& x : inputs) own.push_back(track(to(x, dtype)));
    const Tensor y = f(own);
    Tensors results = grad(sum(square(y)), own);
    results.push_back(detach(y));
    return results;
  };
  const Tensors exact = results_in(DType::f64);
  in_each_way([&] {
    for (std::size_t k = 0; const Tensor& result : results_in(DType::f32)) {
      const double error = error_in_norm(result, exact[k++]);
      BOOST_TEST((error > 1e-4 && error < 0.01), "result " << k << " is off by " << error);
    }
  });
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(bf16_products, OnCpu)

BOOST_AUTO_TEST_CASE(a_product_is_that_of_the_rounded_factors) {
  const auto layouts = [](Size rows, Size columns) {
    return Tensors{randn({rows, columns}), transpose(randn({columns, rows})),
                   slice(randn({rows, 2 * columns}), 1, 0, 2 * columns, 2)};
  };
  const int threads = num_threads();
  set_num_threads(3);
  for (const auto& [m, k, n] : std::vector<std::array<Size, 3>>{{16, 16, 16},
                                                                {33, 17, 45},
                                                                {250, 67, 64},
                                                                {20, 1027, 70},
                                                                {17, 40, 1100},
                                                                {24, 4099, 24}}) {
    for (const Tensor& a : layouts(m, k)) {
      for (const Tensor& b : layouts(k, n)) {
        BOOST_TEST_INFO_SCOPE(a.shape() << " by " << b.shape());
        const Tensor expected = matmul(nearest_bf16(a), nearest_bf16(b));
        in_each_way([&] { BOOST_TEST(error_in_norm(matmul(a, b), expected) < 1e-6); });
      }
    }
  }
  set_num_threads(threads);
}

BOOST_AUTO_TEST_CASE(ties_go_to_even_and_special_values_stay) {
  const float signalling = std::bit_cast<float>(0x7f80'0001), endless = HUGE_VALF;
  const Tensor given = tensor({1 + 0x1p-8F, 1 + 0x3p-8F, 0x1.ffp127F, -endless, signalling});
  const Tensor expected = tensor({1.0F, 1 + 0x1p-6F, endless, -endless, std::nanf("")});
  // Each value meets a number that is not zero in the other half of its pair.
  for (const Size column : {0, 8}) {
    Tensor a = with_slice(ones({16, 16}), {Slice{0, 5}, column}, given);
    const Tensor b = broadcast_to(unsqueeze(to(arange(16) == column, DType::f32), 1), {16, 16});
    in_each_way([&] { BOOST_TEST(same(matmul(a, b)[{Slice{0, 5}, 3}], expected)); });
  }
}

BOOST_AUTO_TEST_CASE(a_weights_kept_packing_follows_the_setting) {
  const nn::Linear layer(131, 100);
  const Tensor x = randn({24, 131}), exact = layer(x);
  const Tensor rounded =
      linear(nearest_bf16(x), nearest_bf16(layer.weight), to(layer.bias, DType::f64));
  for (int round = 0; round < 3; ++round) {
    in_each_way([&] { BOOST_TEST(error_in_norm(layer(x), rounded) < 1e-6); });
    BOOST_TEST(same(layer(x), exact));
  }
}

BOOST_AUTO_TEST_CASE(a_kept_packing_changes_no_bit) {
  in_each_way([] {
    const nn::Linear layer(1027, 70);
    const Tensor x = randn({32, 1027}), first = layer(x);
    for (int round = 0; round < 3; ++round) BOOST_TEST(same(layer(x), first));
  });
}

BOOST_AUTO_TEST_CASE(what_a_backward_pass_computes_again_is_rounded_as_it_first_was) {
  const Tensor x = track(randn({200, 32})), keys = 30 * randn({200, 32});
  in_each_way([&] {
    // Each query's weights sum to 1, so the values' gradients sum to the number of results.
    const Tensor y = scaled_dot_product_attention(keys, keys, x);
    const Tensor z = checkpoint([](const Tensor& a) { return matmul(a, transpose(a)); }, x);
    Device::cpu().allow_bf16(false);
    BOOST_TEST(std::abs(mean(grad(sum(y), x)).item() - 1) < 0.01);
    BOOST_TEST(error_in_norm(mean(grad(sum(z), x), 0), 2 * sum(detach(x), 0)) < 0.01);
  });
}

BOOST_AUTO_TEST_CASE(linear_algebra_and_distances_are_not_rounded) {
  const Tensor x = track(randn({2, 20, 20}) / 8 + eye(20)), other = randn({20, 20});
  const auto results = [&] {
    Tensors all;
    for (const Tensor& y :
         {linalg::pinv(x), linalg::solve(x, other), linalg::matrix_exp(x / 4), cdist(x, other)})
      all.insert(all.end(), {detach(y), grad(sum(y * other), x)});
    return all;
  };
  const Tensors exact = results();
  in_each_way([&] {
    for (std::size_t k = 0; const Tensor& y : results())
      BOOST_TEST(error_in_norm(y, exact[k++]) < 1e-5);
  });
}

BOOST_AUTO_TEST_CASE(convolutions_and_attention_round_forward_and_back) {
  for (const Size stride : {1, 2}) {
    check_rounded(
        [&](const Tensors& x) { return conv2d(x[0], x[1], {}, {.stride = stride, .padding = 1}); },
        {randn({3, 33, 9, 10}), randn({72, 33, 3, 3})});
  }
  for (const bool is_causal : {false, true}) {
    check_rounded(
        [&](const Tensors& x) {
          return scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = is_causal});
        },
        {randn({2, 301, 33}), randn({2, 301, 33}), randn({2, 301, 24})});
  }
}

BOOST_AUTO_TEST_CASE(the_checks_neither_blame_it_nor_go_blind) {
  const Tensor x = randn({16, 16});
  const auto right = [](const Tensor& a) { return tanh(matmul(a, a)); };
  const auto wrong = [&](const Tensor& a) {
    return record("nudged", detach(right(a)), wrt(a, [](const Tensor& dy) { return dy; })) +
           (a.dtype() == DType::f32 ? 1e-3 : 0) * a;
  };
  in_each_way([&] {
    BOOST_TEST(gradcheck(right, x));
    BOOST_TEST(crosscheck(right, x));
    BOOST_TEST(!crosscheck(wrong, x));
    BOOST_TEST((kernels::bf16_in_use() != Bf16::off));
  });
}

BOOST_AUTO_TEST_SUITE_END()

#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(op_values, Fixture)

BOOST_AUTO_TEST_CASE(singular_points_have_zero_gradients) {
  for (const double order : {0.5, 1.0, 2.0, 3.0, -1.0, inf}) {
    BOOST_TEST(same(slope([=](const Tensor& x) { return vector_norm(x, order); }, zeros({2})),
                    zeros({2})));
  }
  BOOST_TEST(
      same(slope([](const Tensor& x) { return stddev(x); }, tensor({3.0, 3.0})), zeros({2})));
  BOOST_TEST(same(slope([](const Tensor& x) { return stddev(x); }, full({7}, 0.1)), zeros({7})));
  BOOST_TEST(same(
      slope([](const Tensor& x) { return pow(x, 0) + pow(0, x + 1) + atan2(x, x); }, zeros({})),
      zeros({})));
  BOOST_TEST(same(slope([](const Tensor& x) { return prod(x); }, tensor({2.0, 0.0, 3.0})),
                  tensor({0, 6, 0})));
  BOOST_TEST(
      close(slope(linalg::det, tensor({{1.0, 2.0}, {2.0, 4.0}})), tensor({{4, -2}, {-2, 1}})));
}

BOOST_AUTO_TEST_CASE(saturated_functions_keep_their_limits) {
  BOOST_TEST(slope(sigmoid, tensor(-201.7)).item() == 0);
  BOOST_TEST(softplus(tensor(100.0)).item() == 100);
  BOOST_TEST(close(exp(tensor(88.6)), tensor(3.009e38), 1e-3));
  BOOST_TEST(allclose(gelu(tensor(-6.0)), tensor(-5.92e-9), {.rtol = 0.01, .atol = 0}));
  for (Tensor (*f)(const Tensor&) : {gelu, gelu_tanh, silu, mish, softplus}) {
    BOOST_TEST(same(f(tensor({-inf, -1e30, 1e30, inf})), tensor({0.0, 0.0, 1e30, inf})));
    BOOST_TEST(same(slope(f, tensor({-inf, -1e30, 1e30, inf})), tensor({0, 0, 1, 1})));
  }
}

BOOST_AUTO_TEST_CASE(nan_is_never_hidden) {
  const Tensor bad = tensor(not_a_number);
  for (const Tensor& y :
       {relu(bad), leaky_relu(bad), elu(bad), gelu(bad), exp(bad), maximum(bad, 1), maximum(1, bad),
        minimum(1, bad), clamp(bad, 0, 1), clamp(ones({}), bad, 2), logaddexp(1, bad)}) {
    BOOST_TEST(same(y, bad));
  }
  for (Size place = 0; place < 40; ++place) {
    const Tensor x = with_slice(randn({40}), {place}, bad);
    for (const Tensor& y :
         {amax(x), amin(x), amax(stack({x, x}, 1), 0)[0], logsumexp(x), softmax(x)[0],
          log_softmax(x)[0], max_pool1d(unsqueeze(x, 0), 40)[0][0], sort(x).values[-1]}) {
      BOOST_TEST(same(y, bad));
    }
    BOOST_TEST(argmin(x).item() == place);
  }
}

BOOST_AUTO_TEST_CASE(ties_share_the_gradient) {
  BOOST_TEST(same(slope([](const Tensor& x) { return amax(x); }, ones({2})), full({2}, 0.5)));
  BOOST_TEST(slope([](const Tensor& x) { return minimum(x, 1); }, ones({})).item() == 0.5);
  BOOST_TEST(slope([](const Tensor& x) { return clamp(x, 0, 1); }, ones({})).item() == 1);
  BOOST_TEST(
      same(sort(tensor({1, 0, 1, 0}), 0, {.descending = true}).indices, tensor({0, 2, 1, 3})));
}

BOOST_AUTO_TEST_CASE(a_fully_masked_row_gives_zeros_and_no_gradient) {
  const Tensor masked = full({2}, -inf);
  BOOST_TEST(amax(masked).item() == -inf);
  BOOST_TEST(logsumexp(masked).item() == -inf);
  BOOST_TEST(same(softmax(masked), zeros({2})));
  BOOST_TEST(same(
      slope([](const Tensor& x) { return logsumexp(x) + softmax(x)[0] + logaddexp(x[0], x[1]); },
            masked),
      zeros({2})));
  const auto attend = [](const Tensor& x) {
    return scaled_dot_product_attention(x, x, x, {.mask = zeros({2, 2}, DType::boolean)});
  };
  BOOST_TEST(same(attend(ones({2, 3})) + slope(attend, ones({2, 3})), zeros({2, 3})));
}

BOOST_AUTO_TEST_CASE(a_loss_with_nothing_to_average_is_zero) {
  for (const ClassLossOptions& options :
       {ClassLossOptions{}, {.weight = ones({3})}, {.label_smoothing = 0.1}}) {
    const auto loss = [&](const Tensor& x) {
      return cross_entropy(x, tensor({-100, -100}), options);
    };
    BOOST_TEST(loss(randn({2, 3})).item() == 0);
    BOOST_TEST(same(slope(loss, randn({2, 3})), zeros({2, 3})));
  }
  BOOST_TEST(mse_loss(zeros({0}), zeros({0})).item() == 0);
}

BOOST_AUTO_TEST_CASE(large_offsets_and_long_sums_lose_nothing) {
  const Tensor x = tensor({40000.0, 40001.0, 40002.0, 40003.0});
  BOOST_TEST(close(normalize(x, 1e-5), tensor({-1.341635, -0.447212, 0.447212, 1.341635})));
  BOOST_TEST(close(var(x), tensor(5.0 / 3)));
  const Tensor many = ones({20'000'000, 2});
  BOOST_TEST(same(mean(many, 0), ones({2})));
  BOOST_TEST(mean(many).item() == 1);
}

BOOST_AUTO_TEST_CASE(powers_stay_in_range_when_the_result_does) {
  BOOST_TEST(close(vector_norm(tensor({300.0, 1.0}), 16), tensor(300)));
  BOOST_TEST(close(1e3 * vector_norm(full({2}, 1e-3), 16), tensor(std::pow(2, 1.0 / 16))));
  BOOST_TEST(
      close(slope([](const Tensor& y) { return atan2(y, 1e-25); }, tensor(1e-25)), tensor(5e24)));
}

BOOST_AUTO_TEST_CASE(losses_never_broadcast) {
  const Tensor a = ones({3}), b = ones({3, 1});
  CHECK_ERROR(mse_loss(a, b), "mse_loss", "[3]", "[3, 1]");
  CHECK_ERROR(l1_loss(a, b), "[3, 1]");
  CHECK_ERROR(huber_loss(a, b), "[3, 1]");
  CHECK_ERROR(kl_div(a, b), "[3, 1]");
  CHECK_ERROR(binary_cross_entropy_with_logits(a, b), "[3, 1]");
  CHECK_ERROR(cross_entropy(ones({3, 4}), to(b, DType::i64)), "[3, 1]", "i64[3]");
}

BOOST_AUTO_TEST_CASE(repeated_indices_add_their_gradients) {
  const Tensor x = track(zeros({2}));
  BOOST_TEST(close(grad(gather(x, 0, tensor({0, 0})), x, {.seed = tensor({0.2, 0.3})}),
                   tensor({0.5, 0.0})));
}

BOOST_AUTO_TEST_CASE(bad_indices_give_the_value_and_the_range) {
  const Tensor x = ones({3, 3});
  CHECK_ERROR(nn::Embedding(5, 2)(tensor({-1})), "-1", "[0, 5)");
  CHECK_ERROR(nn::Embedding(5, 2)(tensor({5})), "index 5", "[0, 5)");
  CHECK_ERROR(nn::Embedding(5, 2)(tensor({1.0})), "f32", "[0, 5)");
  CHECK_ERROR(cross_entropy(x, tensor({0, 1, 3})), "label 3", "[0, 3)");
  CHECK_ERROR(cross_entropy(x, tensor({0.0, 1.0, 2.0})), "f32", "[0, 3)");
  CHECK_ERROR(nll_loss(x, tensor({0, 1, -1})), "-1", "[0, 3)");
  CHECK_ERROR(gather(x, 1, tensor({{3}})), "gather", "[0, 3)");
  CHECK_ERROR(gather(x, 1, zeros({4, 1}, DType::i64)), "[4, 1]");
  CHECK_ERROR(scatter_add(x, 0, tensor({{7}}), x), "index 7");
  CHECK_ERROR(index_select(x, 0, tensor({3})), "index 3");
  CHECK_ERROR(index_add(x, 0, tensor({0}), x), "[1, 3]");
  CHECK_ERROR(one_hot(tensor(3), 3), "index 3");
  CHECK_ERROR(x[tensor({-4})], "-4");
  CHECK_ERROR(x[3], "index 3");
}

BOOST_AUTO_TEST_CASE(bad_arguments_name_the_op_and_the_shapes) {
  CHECK_ERROR(matmul(ones({32, 16}), ones({8, 4})),
              "matmul: [32, 16] x [8, 4]: inner sizes 16 and 8 differ");
  CHECK_ERROR(ones({2}) + ones({3}), "add", "[2]", "[3]");
  CHECK_ERROR(sum(ones({2}), 1), "sum", "axis 1");
  CHECK_ERROR(sum(ones({2, 2}), {0, -2}), "twice");
  CHECK_ERROR(reshape(ones({5}), {2, -1}), "[5]", "[2, -1]");
  CHECK_ERROR(cat({ones({2, 2}), ones({2, 3})}), "[2, 3]");
  CHECK_ERROR(amax(zeros({0})), "no elements");
  CHECK_ERROR(conv2d(ones({1, 2, 4, 4}), ones({1, 3, 2, 2})), "conv2d", "[1, 3, 2, 2]");
  CHECK_ERROR(conv2d(ones({1, 1, 2, 2}), ones({1, 1, 3, 3})), "does not fit");
  CHECK_ERROR(max_pool1d(ones({1, 2}), 2, {.padding = 1, .dilation = 3}), "too much");
  CHECK_ERROR(einsum("ij,jk->iz", {ones({2, 2}), ones({2, 2})}), "'z'");
  CHECK_ERROR(einsum("ij,jk", {ones({2, 3}), ones({2, 2})}), "'j'", "2 and 3");
}

BOOST_AUTO_TEST_CASE(scalars_and_empty_tensors_go_forward_and_back) {
  for (const Shape& shape : {Shape{}, Shape{0}, Shape{0, 3}, Shape{2, 0}}) {
    const auto f = [](const Tensor& x) {
      return sum(softmax(x) + normalize(tanh(x)) * cumsum(x, 0) + cumprod(x, -1) + sort(x).values +
                 flip(x, 0) + dropout(x, 0.5)) +
             prod(x) + sum(stack({x, x}));
    };
    BOOST_TEST(slope(f, ones(shape)).shape() == shape);
  }
  BOOST_TEST(same(matmul(zeros({2, 0}), zeros({0, 3})), zeros({2, 3})));
  BOOST_TEST(same(
      slope([](const Tensor& w) { return conv2d(zeros({0, 1, 3, 3}), w); }, ones({2, 1, 2, 2})),
      zeros({2, 1, 2, 2})));
}

BOOST_AUTO_TEST_CASE(indexing_follows_numpy) {
  const Tensor x = reshape(arange(24), {2, 3, 4});
  BOOST_TEST(same(x[{1, Slice{1, 3}, -1}], tensor({19, 23})));
  BOOST_TEST((x[{ellipsis, new_axis, Slice{{}, {}, 2}}].shape()) == (Shape{2, 3, 1, 2}));
  BOOST_TEST(same(x[{0, 0, Slice{2, 0, -1}}], tensor({2, 1})));
  BOOST_TEST(same(x[{0, tensor({0, -1}), tensor({1, 2})}], tensor({1, 10})));
  BOOST_TEST(same(x[{tensor({0, 1}), Slice{}, tensor({0, 3})}], tensor({{0, 4, 8}, {15, 19, 23}})));
  BOOST_TEST(same(x[x > 21], tensor({22, 23})));
  BOOST_TEST(
      same(with_slice(zeros({2, 2}), {Slice{}, 1}, tensor({5, 6})), tensor({{0, 5}, {0, 6}})));
  BOOST_TEST(same(with_slice(arange(3), {arange(3) > 0}, 9), tensor({0, 9, 9})));
  CHECK_ERROR((x[{0, 0, 0, 0}]), "4 axes");
}

BOOST_AUTO_TEST_CASE(logic_and_simple_functions_have_their_values) {
  const Tensor a = tensor({true, true, false}), b = tensor({true, false, false});
  BOOST_TEST(
      same(stack({a & b, a | b, a ^ b, !a}), tensor({{1, 0, 0}, {1, 1, 0}, {0, 1, 0}, {0, 0, 1}})));
  BOOST_TEST(same(stack({any(b), all(a), all(zeros({0}))}), tensor({1, 0, 1})));
  BOOST_TEST(same(isfinite(tensor({1.0, inf, not_a_number})), tensor({1, 0, 0})));
  BOOST_TEST(close(polygamma(1, ones({})), tensor(std::numbers::pi * std::numbers::pi / 6)));
  BOOST_TEST(close(mse_loss(tensor({1.0, 3.0}), zeros({2})), tensor(5)));
  BOOST_TEST(close(cross_entropy(zeros({2, 4}), tensor({1, 3})), log(tensor(4))));
  BOOST_TEST(same(avg_pool1d(tensor({{1.0, 3.0, 5.0}}), 2, {.ceil_mode = true}), tensor({{2, 5}})));
  BOOST_TEST(
      same(conv_transpose1d(tensor({{1.0, 2.0}}), tensor({{{1.0, 10.0}}})), tensor({{1, 12, 20}})));
}

BOOST_AUTO_TEST_CASE(factorisations_multiply_back) {
  for (const Shape& shape : {Shape{2, 5, 3}, Shape{3, 5}, Shape{70, 70}}) {
    const Tensor a = randn(shape, DType::f64), gram = matmul(a, transpose(a)) + eye(shape[-2]),
                 b = randn({shape[-2], 2});
    const auto [u, s, vh] = linalg::svd(a);
    const auto [q, r] = linalg::qr(a);
    const auto [values, vectors] = linalg::eigh(gram);
    const Tensor lower = linalg::cholesky(gram), residual = matmul(a, linalg::lstsq(a, b)) - b;
    BOOST_TEST(close(matmul(u * unsqueeze(s, -2), vh), a, 1e-9));
    BOOST_TEST(close(matmul(q, triu(r)), a, 1e-9));
    BOOST_TEST(close(matmul(vectors * unsqueeze(values, -2), transpose(vectors)), gram, 1e-9));
    BOOST_TEST(close(matmul(lower, transpose(lower)), gram, 1e-9));
    BOOST_TEST(close(matmul(gram, linalg::solve(gram, b)) - b, zeros_like(residual), 1e-9));
    BOOST_TEST(close(amax(abs(matmul(transpose(a), residual))), tensor(0), 1e-9));
    BOOST_TEST(close(linalg::slogdet(gram).logabsdet, sum(log(linalg::eigvalsh(gram)), -1), 1e-9));
  }
  BOOST_TEST(close(linalg::lstsq(ones({2, 2}), tensor({2.0, 2.0})), ones({2})));
}

BOOST_AUTO_TEST_CASE(linear_algebra_names_the_bad_matrix_and_passes_nan_through) {
  const Tensor batch = stack({eye(2), ones({2, 2}) - eye(2) * tensor({0.0, 1.0}), ones({2, 2})});
  CHECK_ERROR(linalg::inv(batch), "matrix [2]", "singular");
  CHECK_ERROR(linalg::solve(batch, ones({2})), "matrix [2]", "singular");
  CHECK_ERROR(linalg::solve_triangular(batch, ones({2})), "matrix [1]", "singular");
  CHECK_ERROR(linalg::cholesky(batch), "matrix [1]", "not positive definite");
  CHECK_ERROR(linalg::eigh(tril(ones({2, 2}))), "not symmetric");
  CHECK_ERROR(linalg::solve(eye(2), ones({3, 1})), "[3, 1]");
  const Tensor bad = stack({eye(30), with_slice(eye(30), {4, 4}, not_a_number)});
  for (const Tensor& y : {linalg::svdvals(bad), linalg::eigvalsh(bad), linalg::cholesky(bad),
                          linalg::qr(bad).r, linalg::det(bad), linalg::lstsq(bad, bad)}) {
    BOOST_TEST(same(stack({any(isnan(y[0])), all(isnan(y[1]))}), tensor({false, true})));
  }
}

BOOST_AUTO_TEST_CASE(products_and_norms_may_leave_the_range_on_the_way) {
  const Tensor halted = cat({zeros({1}), full({400}, 2)});
  BOOST_TEST(same(cumprod(halted, 0), zeros({401})));
  BOOST_TEST(prod(halted).item() == 0);
  BOOST_TEST(close(prod(tensor({1e20, 1e-20, 1e20, 1e-20})), tensor(1)));
  for (const auto& [size, dtype] : {std::pair(1e20, DType::f32),
                                    {1e-25, DType::f32},
                                    {1e200, DType::f64},
                                    {1e-200, DType::f64}}) {
    const Tensor x = tensor({3 * size, 4 * size}, dtype);
    BOOST_TEST(close(vector_norm(x) / size, tensor(5)));
    BOOST_TEST(close(slope([](const Tensor& z) { return vector_norm(z); }, x), tensor({0.6, 0.8})));
  }
}

BOOST_AUTO_TEST_CASE(gelu_has_its_slope_at_both_ends_and_at_zero) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor x = tensor({-inf, -1e30, -6.0, -1e-42, 0.0, 1e-30, 1.0, 1e30, inf}, dtype);
    const Tensor wanted = tensor({0.0, 0.0, -3.5468709e-8, 0.5, 0.5, 0.5, 1.0833155, 1.0, 1.0});
    BOOST_TEST(allclose(slope(gelu, x), wanted, {.atol = 0}));
  }
}

BOOST_AUTO_TEST_CASE(det_has_two_derivatives_at_singular_matrices) {
  BOOST_TEST(close(reshape(hessian(linalg::det, zeros({2, 2})), {4, 4}),
                   tensor({{0, 0, 0, 1}, {0, 0, -1, 0}, {0, -1, 0, 0}, {1, 0, 0, 0}})));
  const Tensor batch = stack({eye(3), ones({3, 3}), reshape(arange(9.0), {3, 3})});
  BOOST_TEST(gradcheck({.order = 2}, linalg::det, batch));
  BOOST_TEST(close(slope(linalg::det, 1e20 * eye(2)), 1e20 * eye(2)));
}

BOOST_AUTO_TEST_CASE(a_singular_matrix_that_the_loss_leaves_out_is_no_error) {
  const Tensor batch = stack({eye(2), zeros({2, 2})});
  BOOST_TEST(
      close(slope([](const Tensor& a) { return linalg::slogdet(a).logabsdet[0]; }, batch), batch));
  BOOST_TEST(
      close(slope([](const Tensor& a) { return square(linalg::qr(a).r[0]); }, batch), 2 * batch));
  CHECK_ERROR(slope([](const Tensor& a) { return linalg::slogdet(a).logabsdet; }, batch),
              "singular");
}

BOOST_AUTO_TEST_CASE(singular_vectors_have_a_gradient_at_any_scale) {
  const Tensor a = tensor({{3.0, 1.0}, {0.0, 1.0}});
  const auto turn = [](const Tensor& m) { return square(linalg::svd(m).u[0][0]); };
  for (const double scale : {1e20, 1e-20})
    BOOST_TEST(close(scale * slope(turn, scale * a), slope(turn, a), 1e-4));
}

BOOST_AUTO_TEST_SUITE_END()

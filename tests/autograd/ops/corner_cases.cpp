// Inputs on which the obvious formula for an op gives a wrong number.

#include "support.hpp"

namespace {

Tensor exact_distances(const Tensor& a, const Tensor& b, double order = 2) {
  const Tensor differences = unsqueeze(to(a, DType::f64), -2) - unsqueeze(b, -3);
  return to(vector_norm(differences, order, -1), a.dtype());
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(corner_cases, Fixture)

BOOST_AUTO_TEST_CASE(many_rows_do_not_hide_a_small_singular_value) {
  const Tensor x = arange(100000.0) * 3e-7, a = stack({ones_like(x), x}, 1);
  BOOST_TEST(close(linalg::lstsq(a, 2 + 50 * x), tensor({2.0, 50.0}), 1e-3));
  BOOST_TEST(close(matmul(linalg::pinv(a), 2 + 50 * x), tensor({2.0, 50.0}), 1e-3));
  // A column that is given twice still counts once.
  BOOST_TEST(close(linalg::lstsq(stack({x, x}, 1), 50 * x), tensor({25.0, 25.0}), 1e-3));
}

BOOST_AUTO_TEST_CASE(distances_keep_their_digits_far_from_the_origin) {
  for (const Tensor& line : {cat({zeros({1}), 4000 + 0.399 * arange(29.0)}),
                             cat({10000 + arange(30.0), zeros({1})}), 1e-25 * arange(30.0)}) {
    const Tensor points = unsqueeze(line, 1), unit = line[2] - line[1];
    BOOST_TEST(close(cdist(points, points) / unit, exact_distances(points, points) / unit, 1e-4));
  }
  const Tensor clusters = randn({2, 40, 3}) + 1000 * to(randint(2, {2, 40, 1}), DType::f32);
  const Tensor others = clusters[0] + 0.5;
  BOOST_TEST(close(cdist(clusters, others), exact_distances(clusters, others), 1e-4));
  BOOST_TEST(close(slope([&](const Tensor& x) { return cdist(x, others); }, clusters),
                   slope([&](const Tensor& x) { return exact_distances(x, others); }, clusters),
                   1e-3));
}

BOOST_AUTO_TEST_CASE(distances_in_blocks_are_those_of_one_piece) {
  const Tensor a = randn({70, 64}), b = randn({60, 64});
  BOOST_TEST(close(cdist(a, b, 1), exact_distances(a, b, 1)));
  BOOST_TEST(close(slope([&](const Tensor& x) { return cdist(a, x, 3); }, b),
                   slope([&](const Tensor& x) { return exact_distances(a, x, 3); }, b), 1e-3));
}

BOOST_AUTO_TEST_CASE(a_hidden_key_or_value_may_be_anything) {
  const Tensor x = ones({1, 3, 4});
  for (const double bad : {not_a_number, inf}) {
    const Tensor spoilt = with_slice(x, {0, 2}, bad);
    for (const auto& [key, value] : {std::pair(spoilt, x), std::pair(x, spoilt)}) {
      const Tensor causal = scaled_dot_product_attention(x, key, value, {.is_causal = true});
      BOOST_TEST(close(slice(causal, 1, 0, 2), ones({1, 2, 4})));
      BOOST_TEST(any(isfinite(causal[0][2])).item() == 0);
      const auto all_rows = [&, &k = key, &v = value](const Tensor& query) {
        return scaled_dot_product_attention(query, k, v, {.is_causal = true});
      };
      BOOST_TEST(same(all(isfinite(slope(all_rows, x)), -1), tensor({{true, true, false}})));
      for (const Tensor& mask : {tensor({true, true, false}), tensor({0.0, 0.0, -inf})}) {
        const auto attend = [&, &k = key, &v = value](const Tensor& query) {
          return scaled_dot_product_attention(query, k, v, {.mask = mask});
        };
        BOOST_TEST(close(attend(x), x));
        BOOST_TEST(close(slope(attend, x), zeros_like(x)));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_masked_tap_passes_nothing) {
  const Tensor filters =
      broadcast_to(0.1 * tensor({{1, 1, 1}, {1, 0, 0}, {0, 0, 0}}), {32, 32, 3, 3});
  const Tensor spike = with_slice(zeros({1, 32, 16, 16}), {0, Slice{}, 6, 6}, 1e6);
  const auto convolve = [&](const Tensor& x) { return conv2d(x, filters, {}, {.padding = 1}); };
  constexpr Size place = 6 * 16 + 6;
  BOOST_TEST(amax(abs(slice(flatten(convolve(spike), 2), 2, 0, place + 1))).item() == 0);
  const Tensor back = slope([&](const Tensor& x) { return convolve(x) * spike; }, spike);
  BOOST_TEST(amax(abs(slice(flatten(back, 2), 2, place))).item() == 0);
}

BOOST_AUTO_TEST_CASE(the_nearest_sample_of_a_long_signal_is_exact) {
  const DefaultDevice quick(Device::cpu());
  constexpr Size length = 17'000'001;
  const Tensor signal = slice(tile(tensor({{{0.0, 1.0}}}), {1, 1, length / 2 + 1}), 2, 0, length);
  BOOST_TEST(all(interpolate(signal, {.size = {length}}) == signal).item() == 1);
}

BOOST_AUTO_TEST_CASE(an_infinite_coordinate_is_on_the_border) {
  const Tensor image = reshape(tensor({1.0, 2.0, 3.0, 4.0}), {1, 1, 2, 2});
  const Tensor points = reshape(tensor({inf, -1.0, -inf, 1.0}), {1, 1, 2, 2});
  for (const auto mode :
       {Interpolation::nearest, Interpolation::bilinear, Interpolation::bicubic}) {
    const Tensor found = grid_sample(
        image, points, {.mode = mode, .padding_mode = GridPadding::border, .align_corners = true});
    BOOST_TEST(close(flatten(found), tensor({2.0, 3.0})));
  }
}

BOOST_AUTO_TEST_CASE(an_absurd_adaptive_pool_is_refused_at_once) {
  CHECK_ERROR(adaptive_avg_pool1d(ones({1, 1, 3}), Size{1} << 40), "adaptive pool");
  CHECK_ERROR(adaptive_max_pool2d(ones({1, 1, 3, 3}), Size{1} << 20), "adaptive pool");
}

BOOST_AUTO_TEST_CASE(the_lowest_integer_is_a_minimum) {
  constexpr Size lowest = std::numeric_limits<Size>::min();
  const Tensor least = scatter_reduce(tensor({5}), 0, tensor({0, 0}),
                                      tensor(std::vector<Size>{lowest, 3}), ScatterReduction::amin);
  BOOST_TEST(least.to_vector<Size>()[0] == lowest);
}

BOOST_AUTO_TEST_CASE(a_stiff_chain_reaches_its_steady_state) {
  BOOST_TEST(close(linalg::matrix_exp(tensor({{-1e6, 1e6}, {2e6, -2e6}})),
                   tensor({{2.0, 1.0}, {2.0, 1.0}}) / 3));
}

BOOST_AUTO_TEST_CASE(ctc_keeps_its_digits_on_a_long_input) {
  const DefaultDevice quick(Device::cpu());
  constexpr double time = 10'000;
  const auto loss = [](const Tensor& logits) {
    return ctc_loss(log_softmax(logits), tensor({{1, 2, 3}}), tensor({logits.size(0)}), tensor({3}),
                    {.reduction = Reduction::sum});
  };
  const Tensor logits = zeros({10'000, 1, 5});
  // Of the 5^time equally likely paths, (time + 3) choose 6 spell three different labels.
  const double paths = std::lgamma(time + 4) - std::lgamma(7) - std::lgamma(time - 2);
  BOOST_TEST(std::abs(loss(logits).item() - (time * std::log(5) - paths)) < 0.03);
  BOOST_TEST(amax(abs(slope(loss, logits) - slope(loss, to(logits, DType::f64)))).item() < 1e-3);
}

BOOST_AUTO_TEST_CASE(a_point_between_a_number_and_an_infinity_is_infinite) {
  BOOST_TEST(quantile(tensor({1.0, 2.0, inf}), 0.75).item() == inf);
  BOOST_TEST(quantile(tensor({1.0, 2.0, inf}), 0.5).item() == 2);
  BOOST_TEST(quantile(tensor({-inf, -inf, 2.0}), 0.25).item() == -inf);
  BOOST_TEST(lerp(tensor(-3e38), tensor(3e38), 0.5).item() == 0);
}

BOOST_AUTO_TEST_CASE(a_sorted_table_may_end_in_nans) {
  const Tensor table = tensor({1.0, 2.0, not_a_number, not_a_number, not_a_number}, DType::f64);
  const Tensor values = tensor({0.0, 1.5, 3.0, not_a_number}, DType::f64);
  BOOST_TEST(same(searchsorted(table, values), tensor({0, 1, 2, 2})));
  BOOST_TEST(same(searchsorted(table, values, {.right = true}), tensor({0, 1, 2, 5})));
}

BOOST_AUTO_TEST_CASE(a_wide_number_is_rounded_once_on_its_way_to_16_bits) {
  const auto narrowed = [](double x, DType dtype) {
    return to(tensor(x, DType::f64), dtype).item();
  };
  BOOST_TEST(narrowed(1 + 0x1p-11 + 0x1p-30, DType::f16) == 1 + 0x1p-10);
  BOOST_TEST(narrowed(1 + 0x3p-11 - 0x1p-30, DType::f16) == 1 + 0x1p-10);
  BOOST_TEST(narrowed(-1 - 0x1p-8 - 0x1p-30, DType::bf16) == -1 - 0x1p-7);
  BOOST_TEST(to(tensor((1 << 30) + (1 << 22) + 1), DType::bf16).item() == 0x1p30 + 0x1p23);
}

BOOST_AUTO_TEST_CASE(a_shared_matrix_solves_as_its_copies_do) {
  const Tensor a = randn({3, 1, 4, 4}, DType::f64) + 5 * eye(4);
  const Tensor b = randn({2, 1, 5, 4, 2}, DType::f64);
  BOOST_TEST(close(matmul(a, linalg::solve(a, b)), broadcast_to(b, {2, 3, 5, 4, 2})));
  BOOST_TEST(gradcheck([](const Tensor& m, const Tensor& v) { return linalg::solve(m, v); }, a, b));
}

BOOST_AUTO_TEST_CASE(a_broadcast_matrix_gets_the_sum_of_its_gradients) {
  const auto product = [](const Tensor& a, const Tensor& b) { return matmul(a, b); };
  BOOST_TEST(gradcheck({.order = 2}, product, randn({2, 1, 4, 5}), randn({3, 1, 2, 5, 1})));
  BOOST_TEST(gradcheck({.order = 2}, product, randn({3, 2, 1, 5}), randn({2, 5, 4})));
}

BOOST_AUTO_TEST_SUITE_END()

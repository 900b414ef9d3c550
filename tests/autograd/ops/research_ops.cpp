// What the recorded values cannot show: edges, long inputs and errors.

#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(research_ops, Fixture)

BOOST_AUTO_TEST_CASE(a_pure_tone_has_one_frequency_at_any_length) {
  const DefaultDevice quick(Device::cpu());
  for (const Size n : {64, 61 * 9, 1009, 40'000, 100'003}) {
    const Tensor turns = to(arange(n) * tensor({{5}, {7}}) % n, DType::f64) *
                         (2 * std::numbers::pi / static_cast<double>(n));
    for (const auto& [dtype, tolerance] : {std::pair(DType::f32, 2e-6), {DType::f64, 1e-13}}) {
      const Complex spectrum = fft::fft(polar(1, to(turns, dtype)), {.norm = fft::Norm::forward});
      BOOST_TEST(amax(abs(spectrum - (arange(n) == tensor({{5}, {7}})))).item() < tolerance,
                 "at " << n);
    }
  }
}

BOOST_AUTO_TEST_CASE(complex_numbers_mix_with_real_ones) {
  const Complex z{tensor(3.0), tensor(4.0)}, w = 1 / z + tensor({1.0, 2.0}) - z * 2;
  BOOST_TEST(close(stack({w.real, w.imag}), tensor({{-4.88, -3.88}, {-8.16, -8.16}})));
  const Complex v{tensor({1.0, 0.0}), tensor({2.0, 3.0})};
  BOOST_TEST(same(einsum("i,i", v, conj(v)).real, tensor(14.0)));
}

BOOST_AUTO_TEST_CASE(special_functions_hold_at_their_edges) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor powers = to(arange(-30, 31), dtype);
    BOOST_TEST(same(log2(pow(2, powers)), powers));
    BOOST_TEST(same(log10(pow(10, powers)), powers));
    BOOST_TEST(same(exp2(powers), pow(2, powers)));
    const Tensor x = tensor({1e-20, -0.3, 0.9, 0.999}, dtype),
                 tails = tensor({1 - 0x1p-23, 1 - 0x1p-12}, dtype);
    BOOST_TEST(
        allclose(erf(erfinv(x)), x, {.rtol = dtype == DType::f32 ? 1e-6 : 1e-15, .atol = 0}));
    BOOST_TEST(allclose(erfc(erfinv(tails)), 1 - tails,
                        {.rtol = dtype == DType::f32 ? 1e-5 : 1e-13, .atol = 0}));
  }
  BOOST_TEST(same(erfinv(tensor({-1.0, 0.0, 1.0, 2.0})), tensor({-inf, 0.0, inf, not_a_number})));
  BOOST_TEST(close(asinh(tensor({-1e30, inf})), tensor({-69.77070, inf})));
  BOOST_TEST(close(hypot(tensor({3e30, 0.0, inf}), tensor({4e30, 0.0, not_a_number})),
                   tensor({5e30, 0.0, inf})));
  BOOST_TEST(same(xlogy(tensor({0.0, 0.0, 1.0}), tensor({0.0, not_a_number, 0.0})),
                  tensor({0.0, not_a_number, -inf})));
  BOOST_TEST(same(tensor({0x1p100, -1.0}) % 3, tensor({1.0, 2.0})));
  BOOST_TEST(same(tensor({INT64_MIN, Size{-7}}) % tensor({-1, 3}), tensor({0, 2})));
}

BOOST_AUTO_TEST_CASE(nan_and_minus_infinity_take_their_course) {
  const Tensor x = tensor({1.0, not_a_number, 3.0, 0.0});
  BOOST_TEST(all(isnan(stack({median(x), quantile(x, 0)}))).item() == 1);
  BOOST_TEST(same(cummax(x, 0).indices, tensor({0, 1, 1, 1})));
  BOOST_TEST(same(scatter_reduce(zeros({2}), 0, tensor({0, 0, 0, 1}), x, ScatterReduction::amax),
                  tensor({not_a_number, 0.0})));
  const Tensor masked = track(tensor({-inf, -inf, 0.0}));
  BOOST_TEST(same(grad(logcumsumexp(masked, 0)[2], masked), tensor({0.0, 0.0, 1.0})));
  BOOST_TEST(same(segment_softmax(masked, tensor({0, 1, 1}), 2), tensor({0.0, 0.0, 1.0})));
}

// All three sums are the first element, so the function is 3 x₀².
BOOST_AUTO_TEST_CASE(logcumsumexp_keeps_its_second_derivatives_at_large_inputs) {
  const auto f = [](const Tensor& x) { return sum(square(logcumsumexp(x, 0))); };
  BOOST_TEST(close(hvp(f, tensor({1e4, -7.0, 4.0}, DType::f64), ones({3}, DType::f64)),
                   tensor({6.0, 0.0, 0.0}), 1e-11));
}

BOOST_AUTO_TEST_CASE(a_tie_in_a_scatter_shares_the_gradient) {
  const auto largest = [](const Tensor& x) {
    return scatter_reduce(ones({1}), 0, tensor({0, 0, 0}), x, ScatterReduction::amax);
  };
  BOOST_TEST(close(slope(largest, tensor({1.0, 0.0, 1.0})), tensor({1.0, 0.0, 1.0}) / 3));
}

BOOST_AUTO_TEST_CASE(the_exponential_of_a_large_turn_is_a_rotation) {
  const Tensor turn = tensor({{0.0, -100.0}, {100.0, 0.0}}, DType::f64);
  BOOST_TEST(close(linalg::matrix_exp(turn)[1],
                   tensor({std::sin(100.0), std::cos(100.0)}, DType::f64), 1e-12));
}

BOOST_AUTO_TEST_CASE(a_random_tensor_can_take_anothers_form) {
  const Tensor x = zeros({2, 3}, DType::f64), first = randn_like(x), second = rand_like(x);
  manual_seed(0);
  BOOST_TEST(same(first, randn({2, 3}, DType::f64)));
  BOOST_TEST(same(second, rand({2, 3}, DType::f64)));
}

BOOST_AUTO_TEST_CASE(ops_with_a_complex_form_can_still_be_passed_as_functions) {
  const Tensor a = randn({2, 2});
  const TensorFunction length = spool::abs;
  BOOST_TEST(same(checkpoint(matmul, a, a), matmul(a, a)));
  BOOST_TEST(same(jacobian(spool::exp, zeros({2})), eye(2)));
  BOOST_TEST(same(length(a), abs(a)));
}

BOOST_AUTO_TEST_CASE(a_real_signal_has_a_full_transform) {
  BOOST_TEST(close(fft::fftshift(fft::fft(ones({4}))).real, tensor({0.F, 0.F, 4.F, 0.F})));
  BOOST_TEST(close(fft::ifftshift(fft::fft2(ones({1, 4}))).real, tensor({{0.F, 0.F, 4.F, 0.F}})));
}

BOOST_AUTO_TEST_CASE(distances_keep_their_digits_beside_a_far_point_and_far_from_the_origin) {
  const Tensor a = randn({30, 2}), b = randn({29, 2});
  const auto miss = [](const Tensor& found, const Tensor& p, const Tensor& q) {
    return amax(abs(found - vector_norm(unsqueeze(p, 1) - q, 2, -1))).item();
  };
  BOOST_TEST(miss(slice(cdist(a, cat({b, full({40, 2}, 1e6)})), 1, 0, 29), a, b) < 1e-3);
  BOOST_TEST(miss(cdist(a + 1e4, b + 1e4), a + 1e4, b + 1e4) < 1e-2);
}

BOOST_AUTO_TEST_CASE(only_a_power_has_a_whole_logarithm) {
  BOOST_TEST(
      same(sign(log2(tensor({524287.F, 524288.F, 524289.F})) - 19), tensor({-1.F, 0.F, 1.F})));
  BOOST_TEST(floor(log10(tensor(999997.F))).item() == 5);
}

BOOST_AUTO_TEST_CASE(a_tie_for_the_median_of_all_shares_the_gradient) {
  const Tensor x = track(tensor({2.F, 1.F, 2.F, 3.F}));
  BOOST_TEST(same(backward(median(x))[x], tensor({0.5F, 0.F, 0.5F, 0.F})));
}

// The values are PyTorch's.
BOOST_AUTO_TEST_CASE(points_on_an_edge_fall_as_in_pytorch) {
  const Tensor line = to(reshape(arange(26), {1, 1, 26}), DType::f32),
               image = slice(unsqueeze(line, 0), 3, 0, 5);
  BOOST_TEST(flatten(interpolate(line, {.size = {22}}))[11].item() == 12);
  BOOST_TEST(same(interpolate(image, {.scale_factor = {1.1}}), image));
  const Tensor corner = track(-ones({1, 1, 1, 2}));
  const Tensor seen =
      grid_sample(image, corner, {.padding_mode = GridPadding::border, .align_corners = true});
  BOOST_TEST(same(backward(sum(seen))[corner], zeros_like(corner)));
  BOOST_TEST(grid_sample(full({1, 1, 2, 2}, HUGE_VAL), 5 * corner).item() == 0);
}

BOOST_AUTO_TEST_CASE(errors_give_the_op_and_the_shapes) {
  const Tensor x = ones({2, 3}), image = ones({1, 2, 3, 3});
  CHECK_ERROR(fft::fft({x, transpose(x)}), "fft", "[2, 3]", "[3, 2]");
  CHECK_ERROR(fft::irfft({ones({1}), ones({1})}), "irfft", "length is 0");
  CHECK_ERROR(scatter(x, 1, tensor({{3}}), x), "3", "[0, 3)");
  CHECK_ERROR(segment_softmax(x, tensor({0, 2}), 2), "segment_softmax", "[0, 2)");
  CHECK_ERROR(cdist(x, transpose(x)), "cdist", "[2, 3]", "[3, 2]");
  CHECK_ERROR(searchsorted(x, ones({3, 1})), "searchsorted", "[2, 3]", "[3, 1]");
  CHECK_ERROR(interpolate(image, {}), "interpolate", "size or scale_factor");
  CHECK_ERROR(grid_sample(image, image), "grid_sample", "[1, 2, 3, 3]");
  CHECK_ERROR(pad(x, {3, 0}, PadMode::reflect), "pad", "at most 2");
  CHECK_ERROR(conv3d(image, ones({1, 2, 1, 1, 1})), "conv3d", "[1, 2, 1, 1, 1]", "1 channels");
  CHECK_ERROR(pixel_shuffle(image, 2), "pixel_shuffle", "[1, 2, 3, 3]");
  CHECK_ERROR(ctc_loss(ones({4, 1, 3}), tensor({{1}}), tensor({5}), tensor({1})), "input_lengths",
              "5");
  CHECK_ERROR(quantile(x, 1.5), "quantile", "1.5");
  CHECK_ERROR(cross(x, x, 0), "cross", "[2, 3]");
  CHECK_ERROR(tensor(1) % 0, "remainder", "by 0");
}

BOOST_AUTO_TEST_SUITE_END()

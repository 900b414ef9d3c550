// Ops at singular, huge and long inputs, against values from mathematics.

#include "support.hpp"

using namespace linalg;

namespace {

/// The rule of Sarrus, whose every derivative is exact.
Tensor determinant_by_hand(const Tensor& a) {
  const auto turned = [&](Size row, Size by) { return roll(a[row], -by, 0); };
  return sum(a[0] * (turned(1, 1) * turned(2, 2) - turned(1, 2) * turned(2, 1)));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(extremes, Fixture)

BOOST_AUTO_TEST_CASE(det_has_its_derivatives_at_and_near_singular_matrices) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor flat = tensor({{.2, .1, .5}, {.4, .4, .3}, {.6, .5, .8}}, dtype);
    BOOST_TEST(close(slope(det, flat)[0], tensor({0.17, -0.14, -0.04})));
    const Tensor line = outer(randn({3}, dtype), randn({3}, dtype));
    for (const Tensor& a :
         {flat, line, zeros({3, 3}, dtype), diag_embed(tensor({1.0, 1.0, 1e-20}, dtype))}) {
      for (const double distance : {0.0, 1e-13, 1e-9, 1e-5, 1e-2}) {
        const Tensor near = a + distance * randn({3, 3}, dtype), exact = to(near, DType::f64);
        const AllcloseOptions within{.rtol = 0, .atol = dtype == DType::f32 ? 1e-6 : 1e-9};
        BOOST_TEST(allclose(slope(det, near), slope(determinant_by_hand, exact), within));
        BOOST_TEST(allclose(hessian(det, near), hessian(determinant_by_hand, exact), within));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(lstsq_fits_an_exact_polynomial_to_rounding) {
  const Tensor a = pow(unsqueeze(linspace(0, 1, 50, DType::f64), 1), arange(16));
  const Tensor b = sum(a, 1);
  BOOST_TEST(amax(abs(matmul(a, lstsq(a, b)) - b)).item() < 1e-12);
}

BOOST_AUTO_TEST_CASE(a_vector_has_a_gradient_although_other_values_repeat) {
  const Tensor a = diag_embed(tensor({1.0, 1.0, 3.0}));
  const auto first_times_last = [](const Tensor& v) { return v[0] * v[2]; };
  const auto of_eigh = [&](const Tensor& x) {
    const auto [values, vectors] = eigh(x);
    return first_times_last(select(vectors, 1, 2)) + 0 * sum(values);
  };
  // The top vector tilts by the coupling over the gap of 2.
  BOOST_TEST(close(slope(of_eigh, a), tensor({{0., 0., .25}, {0., 0., 0.}, {.25, 0., 0.}})));
  const auto of_svd = [&](const Tensor& x) { return first_times_last(svd(x).vh[0]); };
  BOOST_TEST(gradcheck(of_svd, a));
  BOOST_TEST(gradcheck(of_svd, pad(diag_embed(tensor({0.0, 0.0, 3.0})), {0, 0, 0, 2})));
  BOOST_TEST(gradcheck(of_svd, pad(diag_embed(tensor({0.0, 0.0, 3.0})), {0, 2})));
}

BOOST_AUTO_TEST_CASE(a_gradient_through_tied_vectors_is_not_silently_dropped) {
  const auto logarithm = [](const Tensor& x) {
    const auto [values, vectors] = eigh(x);
    return matmul(vectors * log(values), transpose(vectors));
  };
  BOOST_TEST(any(isnan(slope(logarithm, eye(3)))).item() == 1);
}

BOOST_AUTO_TEST_CASE(finite_slopes_at_infinity_are_not_nan) {
  const Tensor far = tensor({inf, -inf});
  const auto huber = [&](const Tensor& x) {
    return huber_loss(x, far, {.reduction = Reduction::sum});
  };
  BOOST_TEST(same(slope(huber, zeros({2})), tensor({-1.0, 1.0})));
  BOOST_TEST(same(slope([&](const Tensor& x) { return atan2(x, far); }, ones({2})), zeros({2})));
}

BOOST_AUTO_TEST_CASE(nothing_overflows_on_the_way_to_a_finite_result) {
  const Tensor signs = tile(tensor({1.0, -1.0}), {500}), precise = to(signs, DType::f64);
  BOOST_TEST(close(stddev(1e18 * signs, {}, {.correction = 0}), tensor(1e18)));
  BOOST_TEST(close(var(1e18 * signs, {}, {.correction = 0}), tensor(1e36)));
  BOOST_TEST(close(mse_loss(1e18 * signs, 0 * signs), tensor(1e36)));
  BOOST_TEST(close(mean(full({1000}, 3e38)), tensor(3e38)));
  for (const Tensor& x : {1e37 * signs, 1e-30 * signs, 1e300 * precise, 1e-300 * precise}) {
    BOOST_TEST(close(stddev(x, {}, {.correction = 0}) / x[0], tensor(1.0)));
    BOOST_TEST(close(vector_norm(slice(x, 0, 0, 4)) / x[0], tensor(2.0)));
    BOOST_TEST(close(normalize(x, 0), signs));
    BOOST_TEST(close(rms_norm(x, {1000}, {}, 0), signs));
  }
  BOOST_TEST(close(batch_norm(unsqueeze(1e30 * signs, 1), {}, {}).output, unsqueeze(signs, 1)));
}

BOOST_AUTO_TEST_CASE(long_products_do_not_depend_on_the_order_of_their_factors) {
  const Tensor growing = 0.5 * arange(400);
  BOOST_TEST(same(cumprod(growing, 0), zeros({400})));
  BOOST_TEST(prod(growing).item() == 0);
  const Tensor slopes = slope([](const Tensor& x) { return cumprod(x, 0); }, growing);
  BOOST_TEST(same(slopes, where(growing == 0, inf, 0.0)));
  const Tensor swings = tensor({1e-200, 1e200, 1e200, 1e-200}, DType::f64);
  BOOST_TEST(close(log(cumprod(swings, 0)) / std::numbers::ln10, tensor({-200., 0., 200., 0.})));
  const Tensor zigzag = tensor({1e200, 1e-200, 1e200, 1e-200}, DType::f64);
  BOOST_TEST(close(prod(zigzag), tensor(1.0)));
  BOOST_TEST(close(slope([](const Tensor& x) { return prod(x); }, zigzag) * zigzag, ones({4})));
}

BOOST_AUTO_TEST_CASE(a_constant_channel_normalises_to_zero) {
  const Tensor x = full({37, 2, 5}, 101325.3);
  BOOST_TEST(same(batch_norm(x, {}, {}).output, zeros_like(x)));
  const Tensor gain = track(ones({2}));
  const Tensor loss = sum(batch_norm(x, {}, {}, gain).output);
  BOOST_TEST(same(grad(loss, gain, {.create_graph = true}), zeros({2})));
}

BOOST_AUTO_TEST_CASE(a_gradient_of_many_terms_keeps_its_digits) {
  constexpr int terms = 200'000;
  const Tensor x = track(ones({})), pair = track(ones({2}));
  Tensor total = zeros({});
  for (int i = 0; i < terms; ++i) total += x + pair[0];
  const Gradients found = backward(total, {.seed = tensor(0.1)});
  BOOST_TEST(close(found[x], tensor(0.1 * terms), 1e-4));
  BOOST_TEST(close(found[pair], tensor({0.1 * terms, 0.0}), 1e-4));
}

BOOST_AUTO_TEST_CASE(integers_stay_exact_beyond_the_reach_of_a_double) {
  constexpr Size odd = 9007199254740993;
  const Tensor zero = tensor({0});
  for (const Tensor& x : {full({1}, odd, DType::i64), full_like(zero, odd), pad(zero, {1, 0}, odd),
                          tensor({odd, 1.0}, DType::i64), with_slice(zero, {0}, odd),
                          index_add(tensor({-odd}), 0, zero, tensor({odd}), 2)}) {
    BOOST_TEST(x.to_vector<Size>()[0] == odd);
  }
  CHECK_ERROR(full({1}, ~std::uint64_t{0}, DType::i64), "cannot be converted");
}

BOOST_AUTO_TEST_CASE(many_booleans_are_reduced_along_any_axes) {
  const Tensor mask = transpose(rand({300, 7, 130}) < 0.3, 0, 2), numbers = to(mask, DType::i64);
  for (const Axes& axes : {Axes{}, Axes{0}, Axes{1}, Axes{2}, Axes{0, 2}}) {
    BOOST_TEST(same(sum(mask, axes), sum(numbers, axes)));
    BOOST_TEST(same(any(mask, axes), amax(numbers, axes) == 1));
    BOOST_TEST(same(all(!mask, axes), amax(numbers, axes) == 0));
    BOOST_TEST(same(amax(mask, axes), amax(numbers, axes) == 1));
  }
}

BOOST_AUTO_TEST_CASE(a_few_slices_are_taken_from_a_strided_table) {
  const Tensor table = slice(permute(reshape(arange(7 * 9 * 11), {7, 9, 11}), {2, 0, 1}), 2, 1);
  const Tensor dense = tensor(table.to_vector<Size>(), table.shape());
  for (Size axis = 0; axis < 3; ++axis)
    BOOST_TEST(
        same(index_select(table, axis, tensor({5, 0})), index_select(dense, axis, tensor({5, 0}))));
}

BOOST_AUTO_TEST_CASE(with_slice_has_gradients_for_every_kind_of_index) {
  const auto writes = [](const Tensor& x, const Tensor& y) {
    return Tensors{with_slice(x, {1}, y),
                   with_slice(x, {ellipsis, new_axis, Slice{0, {}, 2}}, y[0]),
                   with_slice(x, {Slice{{}, {}, -1}, 0}, y),
                   with_slice(x, {tensor({2, 0, 2}), 1}, y), with_slice(x, {x > 0}, y[1])};
  };
  BOOST_TEST(gradcheck({.order = 2}, writes, randn({3, 3}), randn({3})));
}

BOOST_AUTO_TEST_CASE(a_filter_sums_its_gradient_over_a_long_batch) {
  const auto f = [](const Tensor& w) { return 0.1 * conv1d(ones({200'000, 1, 3}), w); };
  BOOST_TEST(close(slope(f, ones({1, 1, 3})), full({1, 1, 3}, 20'000), 1e-4));
}

BOOST_AUTO_TEST_CASE(pooling_and_rms_norm_stay_in_range) {
  BOOST_TEST(close(avg_pool1d(full({1, 1000}, 1e36), 1000), full({1, 1}, 1e36), 1e-4));
  const auto f = [](const Tensor& x) { return rms_norm(x, {1000}); };
  const Tensor x = linspace(1, 2, 1000);
  BOOST_TEST(close(5e18 * slope(f, 5e18 * x), slope(f, x), 1e-3));
}

BOOST_AUTO_TEST_CASE(det_has_a_third_derivative_where_singular_values_repeat) {
  const Tensor a = track(diag_embed(tensor({1.0, 1.0, 1e-6}, DType::f64)));
  Tensor derivative = linalg::det(a);
  for (Size i = 0; i < 3; ++i) derivative = grad(derivative, a, {.create_graph = true})[{i, i}];
  BOOST_TEST(close(derivative, ones({}, DType::f64)));
  const Tensor tiny = diag_embed(tensor({1.0, 2.0, 1e-310}, DType::f64));
  BOOST_TEST((slope(linalg::det, tiny)[{2, 2}].item() == 2));
}

BOOST_AUTO_TEST_SUITE_END()

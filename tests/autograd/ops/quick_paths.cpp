// Ops whose CPU kernels choose a method by the sizes, on sizes that reach each method.

#include "support.hpp"

namespace {

/// Holds the value, and its first two derivatives, to those on the reference.
void check_on_reference(const TensorFunction& f, const Tensor& at, double tolerance = 1e-9) {
  const auto results_on = [&](Device device) {
    const Tensor x = track(to(at, device)), y = f(x);
    const Tensor loss = sum(y * reshape(cos(arange(y.numel()) * ones({}, y.dtype())), y.shape()));
    const Tensor first = grad(loss, x, {.retain = true});
    const Tensor again = grad(loss, x, {.create_graph = true});
    return Tensors{y, first, grad(sum(square(again)), x, {.allow_unused = true})};
  };
  const Tensors found = results_on(Device::cpu()), expected = results_on(Device::reference());
  for (std::size_t k = 0; k < found.size(); ++k)
    BOOST_TEST(close(found[k], to(expected[k], Device::cpu()), tolerance));
}

/// By the standard library's stable sort, with NaN as the largest.
template <class T>
std::vector<Size> stable_order(const std::vector<T>& values, bool descending) {
  const auto less = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  std::vector<Size> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](Size a, Size b) {
    const bool rises = less(values[a], values[b]), falls = less(values[b], values[a]);
    return rises == falls ? a < b : falls == descending;
  });
  return order;
}

template <class T>
void check_orders(const Tensor& x) {
  for (const bool descending : {false, true}) {
    const Tensor expected = tensor(stable_order(x.to_vector<T>(), descending));
    BOOST_TEST(same(sort(x, 0, {descending}).indices, expected));
    for (const Size k : {Size{1}, x.numel() / 8, x.numel() / 2})
      BOOST_TEST(same(topk(x, k, 0, {descending}).indices, slice(expected, 0, 0, k)));
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(quick_paths, OnCpu)

BOOST_AUTO_TEST_CASE(a_sort_is_stable_at_every_length_even_for_values_that_nearly_tie) {
  for (const Size length : {8, 9, 95, 96, 5000}) {
    const Tensor special = tensor({0.0, -0.0, inf, -inf, not_a_number, -not_a_number}, DType::f64);
    const Tensor close_together = 1 + 1e-15 * to(randint(50, {length - 6}), DType::f64);
    const Tensor order = randperm(length);
    check_orders<double>(cat({special, close_together})[order]);
    check_orders<float>(
        to(cat({special, round(9 * randn({length - 6}, DType::f64))})[order], DType::f32));
    const Tensor ends = tensor(std::vector<Size>{INT64_MIN, INT64_MAX});
    check_orders<Size>(cat({ends, randint(-40, 40, {length - 2})})[order]);
  }
}

BOOST_AUTO_TEST_CASE(a_long_row_has_its_first_extreme_or_its_first_nan) {
  Tensor x = with_slice(zeros({3, 50}), {Slice{}, Slice{20, 45, 24}}, 1);
  x = with_slice(std::move(x), {1, Slice{47, 49}}, not_a_number);
  BOOST_TEST(same(argmax(x, 1), tensor({20, 47, 20})));
  BOOST_TEST(same(argmin(-x, 1), tensor({20, 47, 20})));
  BOOST_TEST(same(argmax(reshape(flatten(transpose(x)), {50, 3}), 0), tensor({20, 47, 20})));
}

BOOST_AUTO_TEST_CASE(a_fourier_transform_is_the_sum_of_its_terms) {
  // One row alone, long rows, and rows that leave some lanes over.
  for (const Shape& shape : {Shape{1, 600}, Shape{2, 8580}, Shape{19, 30}, Shape{3, 2}}) {
    const Size n = shape[1];
    const Tensor x = randn(shape, DType::f64),
                 some = unsqueeze(arange(0, n / 2 + 1, 1 + n / 40), 1);
    const Tensor angles =
        to(some * arange(n) % n, DType::f64) * (-2 * std::numbers::pi / static_cast<double>(n));
    const auto picked = [&](const Tensor& part) {
      return to(index_select(part, 1, flatten(some)), DType::f64);
    };
    for (const DType dtype : {DType::f32, DType::f64}) {
      const double tolerance = dtype == DType::f32 ? 1e-2 : 1e-10;
      for (const Complex& z : {fft::rfft(to(x, dtype)), fft::fft(to(x, dtype))}) {
        BOOST_TEST(close(picked(z.real), linear(x, cos(angles)), tolerance));
        BOOST_TEST(close(picked(z.imag), linear(x, sin(angles)), tolerance));
      }
      BOOST_TEST(close(fft::irfft(fft::rfft(to(x, dtype))), to(x, dtype), tolerance / 10));
    }
  }
}

BOOST_AUTO_TEST_CASE(products_agree_with_the_reference_at_zeros_too) {
  const Tensor x = with_slice(1 + randn({6, 37, 5}, DType::f64) / 4, {1, Slice{3, 9, 5}}, 0);
  for (const Size axis : {0, 1, 2}) {
    check_on_reference([=](const Tensor& z) { return prod(z, axis); }, x);
    check_on_reference([=](const Tensor& z) { return cumprod(z, axis); }, x);
  }
  check_on_reference([](const Tensor& z) { return prod(transpose(z), 2); }, x);
}

BOOST_AUTO_TEST_CASE(a_softmax_across_rows_agrees_with_the_reference) {
  const Tensor x = randn({2, 7, 5, 9}, DType::f64);
  check_on_reference([](const Tensor& z) { return softmax(z, 1); }, x);
  check_on_reference([](const Tensor& z) { return log_softmax(z, 0); }, x);
  const Tensor hidden = with_slice(x, {0, Slice{}, 0, 0}, -inf);
  BOOST_TEST(same(softmax(hidden, 1)[{0, Slice{}, 0, 0}], zeros({7}, DType::f64)));
}

BOOST_AUTO_TEST_CASE(resampling_agrees_with_the_reference) {
  const Tensor x = round(3 * randn({2, 3, 7, 11, 9}, DType::f64));
  check_on_reference([](const Tensor& z) { return square(adaptive_avg_pool3d(z, {3, 13, 4})); }, x);
  check_on_reference([](const Tensor& z) { return square(adaptive_max_pool3d(z, {3, 13, 4})); }, x);
  const Tensor grid = randn({2, 25, 25, 2}, DType::f64), images = select(x, 2, 0);
  for (const GridPadding padding : {GridPadding::zeros, GridPadding::reflection}) {
    const GridSampleOptions options{.padding_mode = padding};
    check_on_reference(
        [&](const Tensor& z) { return square(grid_sample(z, to(grid, z.device()), options)); },
        images);
    check_on_reference(
        [&](const Tensor& z) { return grid_sample(to(images, z.device()), z, options); }, grid);
  }
}

BOOST_AUTO_TEST_CASE(small_matrices_are_factored_as_large_ones_are) {
  for (const Size n : {1, 2, 3, 4, 5, 12, 13}) {
    const Tensor a = randn({70, n, n}, DType::f64),
                 identity = broadcast_to(eye(n, DType::f64), a.shape());
    BOOST_TEST(close(matmul(a, linalg::inv(a)), identity, 1e-7));
    const auto [q, r] = linalg::qr(a);
    BOOST_TEST(close(matmul(q, r), a, 1e-11));
    BOOST_TEST(close(matmul(transpose(q), q), identity, 1e-11));
    BOOST_TEST(close(abs(linalg::det(a)), abs(prod(diagonal(r, 0, 1, 2), 1)), 1e-9));
    const Tensor lower = linalg::cholesky(matmul(a, transpose(a)) + identity);
    BOOST_TEST(close(matmul(lower, transpose(lower)), matmul(a, transpose(a)) + identity, 1e-11));
    BOOST_TEST(close(
        matmul(transpose(lower), linalg::solve_triangular(transpose(lower), a, {.upper = true})), a,
        1e-10));
  }
}

BOOST_AUTO_TEST_CASE(a_product_of_integers_is_exact_on_each_device) {
  const Tensor a = randint(-1'000'000'000, 1'000'000'000, {2, 1, 4, 7}),
               b = randint(-99'999'999, 99'999'999, {3, 7, 5});
  const Tensor expected = sum(unsqueeze(a, -1) * unsqueeze(b, -3), -2);
  for (const Device device : {Device::cpu(), Device::reference()})
    BOOST_TEST(same(to(matmul(to(a, device), b), Device::cpu()), expected));
  BOOST_TEST(same(matmul(tensor({1, 2}), tensor({{3, 4}, {5, 6}})), tensor({13, 16})));
  BOOST_TEST(same(matmul(tensor({1, 2}), tensor({3, 4})), tensor(11)));
  BOOST_TEST(same(matmul(zeros({2, 0}, DType::i64), zeros({0, 3}, DType::i64)),
                  zeros({2, 3}, DType::i64)));
  BOOST_TEST(same(vmap([&](const Tensor& one) { return matmul(one, b); })(a), expected));
  BOOST_TEST(same(einsum("ij,jk", {a[0][0], b[0]}), expected[0][0]));
  CHECK_ERROR(matmul(a, to(b, DType::f32)), "matmul", "i64");
}

BOOST_AUTO_TEST_CASE(special_arguments_give_what_the_c_library_gives) {
  const std::vector<float> values{0,    -0.F,   1,     -1,     2,         -3,         0.5,
                                  -0.5, 1e-42F, 3e38F, -3e38F, HUGE_VALF, -HUGE_VALF, NAN};
  for (const float a : values) {
    for (const float b : values) {
      const auto check = [&](const Tensor& found, float expected) {
        BOOST_TEST(close(found, tensor(expected), 1e-6), a << ", " << b << " gives " << found);
        if (!std::isnan(expected)) BOOST_TEST(std::signbit(found.item()) == std::signbit(expected));
      };
      check(pow(tensor(a), tensor({b}))[0], std::pow(a, b));
      check(atan2(tensor(a), tensor(b)), std::atan2(a, b));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_small_q_is_orthogonal_at_any_rank) {
  const Tensor q = linalg::qr(broadcast_to(0.01 + rand({2000, 12, 1}), {2000, 12, 12})).q;
  BOOST_TEST(amax(abs(matmul(transpose(q), q) - eye(12))).item() < 1e-5);
}

BOOST_AUTO_TEST_CASE(a_product_survives_an_underflow_of_its_parts) {
  BOOST_TEST(prod(tile(tensor({0.25F, 2.F, 2.F, 1.F}), {2400})).item() == 1);
  const DefaultDType wide(DType::f64);
  BOOST_TEST(close(prod(tile(tensor({1e-160, 1e80, 1e80, 1.0}), {8})), ones({}), 1e-12));
  BOOST_TEST(close(cumprod(tensor({1e-200, 1e-200, 1e200, 1e200}), 0)[3], ones({}), 1e-12));
}

BOOST_AUTO_TEST_CASE(the_ends_of_a_real_spectrum_are_real_and_its_range_is_whole) {
  for (const Device device : {Device::cpu(), Device::reference()}) {
    const Tensor phases = angle(fft::rfft(to(tensor({1.0, 2.0, 3.0, 4.0}), device)));
    BOOST_TEST(close(phases, to(std::numbers::pi * tensor({0.0, 0.75, 1.0}), device)));
  }
  BOOST_TEST(close(fft::rfft(tensor({2e38F, 0.F, 0.F, 0.F})).real, full({3}, 2e38)));
}

BOOST_AUTO_TEST_CASE(an_element_under_many_windows_keeps_the_digits_of_its_gradient) {
  const auto spread = [](const Tensor& x) { return 0.1 * adaptive_avg_pool2d(x, {1, 100'000}); };
  BOOST_TEST(close(slope(spread, ones({1, 1, 1})), full({1, 1, 1}, 10'000.0)));
}

BOOST_AUTO_TEST_CASE(a_simple_eigenvector_has_a_gradient_beside_a_repeated_value) {
  const auto leaning = [](const Tensor& a) { return linalg::eig(a).eigenvectors.real[0][2]; };
  BOOST_TEST(close(slope(leaning, diag_embed(tensor({1.0, 1.0, 3.0}))),
                   0.5 * eye(3)[2] * unsqueeze(eye(3)[0], 1)));
}

BOOST_AUTO_TEST_CASE(digamma_is_finite_beside_a_pole) {
  BOOST_TEST(
      close(digamma(full({}, -1 - 0x1p-52, DType::f64)), full({}, 0x1p52, DType::f64), 1e-12));
}

BOOST_AUTO_TEST_SUITE_END()

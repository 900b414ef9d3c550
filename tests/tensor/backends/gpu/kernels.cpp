// The sizes and values at which a generated kernel takes a path that the `backends` suite does not.

#include <spool/tensor/backends/gpu/launch.hpp>

#include "on_gpu.hpp"

namespace {

/// Whole numbers, whose sums are exact in any order.
Tensor digits(const Shape& shape) { return to(randint(10, shape), DType::f32); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(kernels, OnGpu)

BOOST_AUTO_TEST_CASE(long_lines_are_shared_among_groups) {
  for (const auto& [shape, axes] : std::vector<std::pair<Shape, Axes>>{
           {{100'003}, {0}}, {{3, 40'001}, {1}}, {{40'001, 3}, {0}}, {{301, 5, 130}, {0, 2}}}) {
    const Tensor x = digits(shape), y = randn(shape);
    BOOST_TEST(same(sum(put(x), axes), sum(x, axes)));
    BOOST_TEST(same(amax(put(y), axes), amax(y, axes)));
    BOOST_TEST(same(cumsum(put(x), axes[0]), cumsum(x, axes[0])));
  }
  const Tensor row = randn({300'000});
  BOOST_TEST(close(log_softmax(put(row)), log_softmax(row)));
}

BOOST_AUTO_TEST_CASE(a_sort_is_stable_and_puts_nan_last) {
  const Tensor plain = digits({2, 3001}), x = where(plain == 7, not_a_number, plain);
  for (const bool descending : {false, true}) {
    BOOST_TEST(same(sort(put(x), 1, {descending}).indices, sort(x, 1, {descending}).indices));
  }
}

BOOST_AUTO_TEST_CASE(a_scatter_adds_in_the_order_of_its_indices) {
  const Tensor indices = randint(5, {2000}),
               terms = to(randn({2000}) * exp(5 * randn({2000})), DType::f64);
  std::vector<double> expected(5);
  const std::vector<double> values = terms.to_vector<double>();
  for (std::size_t k = 0; const Size index : indices.to_vector<Size>())
    expected[index] += values[k++];
  BOOST_TEST(same(index_add(put(zeros({5}, DType::f64)), 0, indices, terms), tensor(expected)));
}

BOOST_AUTO_TEST_CASE(a_deep_product_keeps_its_digits) {
  for (const Size depth : {1 << 18, 300'001}) {
    const Tensor product = matmul(put(full({2, 2, depth}, 0.1)), put(full({depth, 3}, 0.7)));
    BOOST_TEST(close(product, full({2, 2, 3}, 0.07 * static_cast<double>(depth)), 1e-4));
  }
}

BOOST_AUTO_TEST_CASE(many_parts_are_joined) {
  Tensors parts, there;
  for (Size k = 0; k < 30; ++k)
    there.push_back(transpose(put(transpose(parts.emplace_back(randn({3, k % 4}))))));
  BOOST_TEST(same(cat(there, 1), cat(parts, 1)));
}

BOOST_AUTO_TEST_CASE(narrow_floats_round_as_on_the_cpu) {
  const Tensor x = cat({randn({5000}) * exp(10 * randn({5000})), 1 + arange(4096) / 4096.0,
                        tensor({inf, -inf, not_a_number, 65519.0, 65520.0, 3e-8, 1e-40})});
  for (const DType dtype : {DType::bf16, DType::f16})
    BOOST_TEST(same(to(to(put(x), dtype), DType::f32), to(to(x, dtype), DType::f32)));
}

BOOST_AUTO_TEST_CASE(the_gamma_functions_derivatives_match_boosts) {
  const auto derivatives = [](const Tensor& at) {
    const Tensor x = track(at);
    Tensors all{digamma(x)};
    while (all.size() < 4) all.push_back(grad(sum(all.back()), x, {.create_graph = true}));
    return stack(all);
  };
  const Tensor x =
      tensor({1e-9, 0.3, 1.0, 14.9, 300.0, 1e12, inf, 0.0, -1e-9, -0.3, -2.0, -7.6, -1e6 - 0.25},
             DType::f64);
  BOOST_TEST(close(derivatives(put(x)), derivatives(x), 1e-12));
}

BOOST_AUTO_TEST_CASE(a_kernel_divides_exactly_with_counters_of_either_width) {
  gpu::Gpu& backend = backend_of(chosen);
  for (const Size largest : {(Size{1} << 30) - 1, INT64_MAX}) {
    for (const Size divisor : {Size{1}, Size{2}, Size{3}, Size{7}, Size{641}, largest / 3,
                               largest / 2 + 1, largest - 1, largest}) {
      std::vector<Size> dividends = randint(largest, {100}).to_vector<Size>(), expected;
      const Size multiple = largest / divisor * divisor;
      dividends.insert(dividends.end(), {0, divisor - 1, divisor, multiple - 1, multiple, largest});
      for (const Size dividend : dividends) expected.push_back(dividend / divisor);
      const Tensor quotients = backend.blank({dividends.size()}, DType::i64);
      gpu::Launch(backend, "divide", quotients.shape())
          .write("y", quotients)
          .read("x", put(tensor(dividends)))
          .divisor("d", divisor, largest)
          .for_each_element("set_y(0, over_d((counter)x(0)));");
      BOOST_TEST(quotients.to_vector<Size>() == expected, boost::test_tools::per_element());
    }
  }
}

BOOST_AUTO_TEST_CASE(offsets_have_64_bits) {
  constexpr Size count = (Size{1} << 31) + 5;
  if (offer().largest_block < count) return;
  Tensor x = cat({broadcast_to(put(tensor({false})), {count - 2}), put(tensor({true, false}))});
  BOOST_TEST(same(x[put(tensor({count - 3, count - 2, count - 1}))], tensor({false, true, false})));
  x = {};
  release_cached_memory();
}

BOOST_AUTO_TEST_CASE(attention_goes_in_blocks_and_in_linear_memory) {
  const auto results = [](Device device, const Shape& batch, Size length, const Shape& mask,
                          bool is_causal) {
    const DefaultDevice there(device);
    manual_seed(0);
    const Tensors x{track(randn({batch[0], batch[1], length, 4})),
                    track(randn({batch[0], 1, length, 4})), track(randn({length, 3})),
                    track(randn(mask))};
    const Tensor y = scaled_dot_product_attention(
        x[0], x[1], x[2], {.mask = x[3], .is_causal = is_causal, .dropout = 0.1});
    Tensors all = grad(sum(sin(y)), x);
    all.push_back(y);
    return all;
  };
  const auto check = [&](const auto&... arguments) {
    const Tensors expected = results(Device::cpu(), arguments...);
    for (std::size_t k = 0; const Tensor& actual : results(chosen, arguments...))
      BOOST_TEST(allclose(actual, expected[k++], {.rtol = 1e-4, .atol = 1e-4}));
  };
  check(Shape{2, 3}, 1200, Shape{1200, 1200}, false);
  check(Shape{1, 2}, 2100, Shape{1, 2100}, true);

  const Device small = variant([](auto& limits) { limits.memory = 128 << 20; });
  // All of these scores together would take 137 MiB.
  BOOST_TEST(all(isfinite(results(small, {1, 1}, 6000, {1, 1}, true)[0])).item() == 1);
}

BOOST_AUTO_TEST_CASE(a_convolution_unfolds_a_part_of_its_batch) {
  const Tensor images = to(randint(2, {97, 1, 64, 64}), DType::f32),
               filter = digits({1, 1, 11, 11});
  const auto results_on = [&](Device device) {
    const Tensor x = track(to(images, device)), w = track(to(filter, device));
    const Tensor y = conv2d(x, w, {}, {.padding = 5});
    Tensors results = grad(y, {x, w}, {.seed = to(images, device)});
    results.push_back(y);
    return results;
  };
  const Device device = watched(offer().is_gpu);
  const Tensors found = results_on(device), expected = results_on(Device::cpu());
  for (std::size_t k = 0; k < found.size(); ++k) BOOST_TEST(same(found[k], expected[k]));
  BOOST_TEST(device.statistics().reserved_bytes < images.numel() * filter.numel() * 4);
}

BOOST_AUTO_TEST_CASE(a_large_product_reads_a_view_where_it_starts) {
  const Tensor a = randn({1024, 1024}), b = randn({2, 1024, 1024});
  const auto is_near = [](const Tensor& there, const Tensor& here) {
    return amax(abs(to(there, Device::cpu()) - here)).item() < 0.01;
  };
  BOOST_TEST(is_near(matmul(put(a), put(b)[1]), matmul(a, b[1])));
  BOOST_TEST(is_near(matmul(put(b), put(a)), matmul(b, a)));
}

BOOST_AUTO_TEST_CASE(a_double_is_rounded_once_on_its_way_to_16_bits) {
  const Tensor x = put(tensor({1 + 0x1p-11 + 0x1p-30, 1 + 0x1p-8 + 0x1p-30}, DType::f64));
  BOOST_TEST(to(x, DType::f16)[0].item() == 1 + 0x1p-10);
  BOOST_TEST(to(x, DType::bf16)[1].item() == 1 + 0x1p-7);
}

BOOST_AUTO_TEST_SUITE_END()

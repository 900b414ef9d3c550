// Convolution, pooling and batch normalisation against their definitions in simpler ops, in f64.

#include "trials.hpp"

namespace {

Tensor random_images(const Shape& shape, DType dtype) {
  const Tensor x = random_view(shape, dtype);
  return pick({0, 1}) == 0 ? x : stored_as(x, {0, 2, 3, 1});
}

struct Sliding {
  std::array<Size, 2> kernel;
  Size stride = 1, padding = 0, dilation = 1;

  /// What each tap of the kernel sees, in row-major order.
  Tensors taps(const Tensor& x, double outside) const {
    const Tensor padded = pad(to(x, DType::f64), std::vector(4, padding), outside);
    const auto along = [&](Size axis, Size tap) {
      const Size rest = (kernel[axis] - 1 - tap) * dilation;
      return Slice{tap * dilation, padded.size(2 + axis) - rest, stride};
    };
    Tensors all;
    for (Size i = 0; i < kernel[0] * kernel[1]; ++i)
      all.push_back(padded[{ellipsis, along(0, i / kernel[1]), along(1, i % kernel[1])}]);
    return all;
  }

  Tensor convolved(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
    const Size groups = x.size(1) / weight.size(1);
    const Tensor seen = stack(taps(x, 0), 2);
    const Tensor sums = matmul(reshape(weight, {groups, weight.size(0) / groups, -1}),
                               reshape(seen, {x.size(0), groups, weight[0].numel(), -1}));
    return reshape(sums, {x.size(0), -1, seen.size(3), seen.size(4)}) + reshape(bias, {-1, 1, 1});
  }
};

double relative_error(const Tensor& actual, const Tensor& expected) {
  BOOST_TEST_REQUIRE(actual.shape() == expected.shape());
  return (amax(abs(actual - expected)) / (amax(abs(expected)) + 1e-30)).item();
}

/// Holds the value and all gradients to a few roundings of the largest element.
void check_convolution(const Shape& shape, Size out, Size groups, const Sliding& s, DType dtype) {
  BOOST_TEST_INFO_SCOPE(shape << " to " << out << " in " << groups << " groups, kernel "
                              << s.kernel[0] << ", stride " << s.stride);
  const Tensor x = track(random_images(shape, dtype)), bias = track(randn({out}, dtype));
  const Tensor weight =
      track(random_view({out, shape[1] / groups, s.kernel[0], s.kernel[1]}, dtype));
  const Tensor y = conv2d(x, weight, bias, {s.stride, s.padding, s.dilation, groups});
  const Tensor expected = s.convolved(x, weight, bias), dy = random_images(y.shape(), dtype);
  const double bound = dtype == DType::f32 ? 3e-6 : 1e-14;
  BOOST_TEST(relative_error(y, expected) < bound);
  const Tensors got = grad(y, {x, weight}, {.seed = dy});
  const Tensors wanted = grad(expected, {x, weight}, {.seed = dy});
  BOOST_TEST(relative_error(got[0], wanted[0]) < bound);
  BOOST_TEST(relative_error(got[1], wanted[1]) < bound);
}

Sliding random_sliding() {
  return {
      {pick({1, 2, 3, 3}), pick({1, 3, 3})}, pick({1, 1, 2, 3}), pick({0, 1, 2}), pick({1, 1, 2})};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(images, Fixture)

BOOST_AUTO_TEST_CASE(convolutions_of_any_window_match_sliding_sums) {
  repeat(100, [](DType dtype, double) {
    const Size groups = pick({1, 1, 2}), out = pick({1, 3, 9, 16, 70});
    const Size side = pick({5, 10, out < 9 ? 46 : 16});
    check_convolution({pick({1, 3}), groups * pick({1, 3, 10, 17, 33}), side, side + 1},
                      groups * out, groups, random_sliding(), dtype);
  });
}

BOOST_AUTO_TEST_CASE(depthwise_and_pointwise_convolutions_match_sliding_sums) {
  repeat(40, [](DType dtype, double) {
    const Size channels = pick({3, 4, 16, 21, 64, 83}), side = pick({5, 12, 21});
    check_convolution({2, channels, side + 1, side}, channels, channels, random_sliding(), dtype);
    check_convolution({2, channels, side, side}, pick({8, 24, 65}), 1, {{1, 1}, pick({1, 1, 2})},
                      dtype);
  });
}

BOOST_AUTO_TEST_CASE(deep_three_by_three_convolutions_are_as_accurate_as_plain_sums) {
  repeat(24, [](DType, double) {
    const Size side = pick({7, 12, 13, 24});
    check_convolution({side == 7 ? 7 : pick({1, 2}), pick({31, 32, 37, 80}), side, side + 3},
                      pick({32, 45, 130}), 1, {{3, 3}, 1, pick({0, 1, 1, 2, 3})}, DType::f32);
  });
}

BOOST_AUTO_TEST_CASE(an_infinity_reaches_only_the_windows_that_hold_it) {
  const Tensor x = with_slice(rand({1, 32, 16, 16}), {0, 5, 8, 7}, inf);
  const Tensor weight = track(0.5 + rand({32, 32, 3, 3})), bias = zeros({32});
  const Tensor y = conv2d(x, weight, bias, {.padding = 1});
  const Tensor expected = Sliding{{3, 3}, 1, 1}.convolved(x, weight, bias);
  BOOST_TEST(close(y, expected));
  const Tensor slopes = grad(sum(y), weight);
  BOOST_TEST(
      same(slopes == inf, broadcast_to(reshape(arange(32) == 5, {32, 1, 1}), weight.shape())));
}

BOOST_AUTO_TEST_CASE(kept_filters_follow_their_updates) {
  for (const Size side : {4, 16}) {
    const nn::Conv2d layer(32, 32, 3, {.padding = 1});
    const Tensor x = track(randn({1, 32, side, side}));
    for (int use = 0; use < 12; ++use) {
      const Tensor y = layer(x),
                   expected = Sliding{{3, 3}, 1, 1}.convolved(x, layer.weight, layer.bias);
      BOOST_TEST(relative_error(y, expected) < 3e-6);
      BOOST_TEST(relative_error(grad(sum(y), x), grad(sum(expected), x)) < 3e-6);
      if (use % 4 == 3) optim::SGD({.lr = 0.1}).step(layer, backward(sum(layer(x))));
    }
  }
}

BOOST_AUTO_TEST_CASE(pooling_matches_sliding_windows) {
  repeat(60, [](DType dtype, double tolerance) {
    Sliding s = random_sliding();
    s.padding = std::min({s.padding, s.kernel[0] / 2, s.kernel[1] / 2});
    const Size side = pick({5, 10, 23});
    const Tensor x = track(random_images({2, pick({1, 3, 16, 35}), side, side + 1}, dtype));
    const auto check = [&](const Tensor& pooled, const Tensor& expected) {
      const Tensor seed = random_images(pooled.shape(), dtype);
      BOOST_TEST(close(pooled, expected, tolerance));
      BOOST_TEST(
          close(grad(pooled, x, {.seed = seed}), grad(expected, x, {.seed = seed}), tolerance));
    };
    check(max_pool2d(x, {s.kernel[0], s.kernel[1]}, {s.stride, s.padding, s.dilation}),
          amax(stack(s.taps(x, -inf)), 0));
    s.dilation = 1;
    check(avg_pool2d(x, {s.kernel[0], s.kernel[1]}, {s.stride, s.padding}),
          mean(stack(s.taps(x, 0)), 0));
  });
}

BOOST_AUTO_TEST_CASE(batch_norm_matches_its_formula_even_far_from_zero) {
  repeat(40, [](DType dtype, double tolerance) {
    const Size channels = pick({1, 3, 16, 35}), side = pick({2, 5, 40});
    const Shape shape{pick({2, 5}), channels, side, side + 1};
    // The kernel's first guess at a channel's mean is its first element.
    const Tensor spiked = with_slice(random_images(shape, dtype), {0, 0, 0, 0}, pick({0, 300}));
    const Tensor x = track(stored_as(spiked + pick({0, 1000}), randperm(4).to_vector<Size>()));
    const Tensor weight = track(randn({channels}, dtype)), bias = track(randn({channels}, dtype));
    const auto [y, center, variance] = batch_norm(x, {}, {}, weight, bias, 0.01);

    const auto spread = [](const Tensor& values) { return reshape(values, {-1, 1, 1}); };
    const Tensor wide = to(x, DType::f64), centered = wide - spread(mean(wide, {0, 2, 3}));
    const Tensor squares = mean(square(centered), {0, 2, 3});
    const Tensor expected = centered * spread(weight / sqrt(squares + 0.01)) + spread(bias);
    BOOST_TEST(close(center, mean(wide, {0, 2, 3}), tolerance));
    BOOST_TEST(close(variance, squares, tolerance));
    BOOST_TEST(relative_error(y, expected) < tolerance / 10);
    const Tensor seed = random_images(shape, dtype);
    const Tensors got = grad(y, {x, weight, bias}, {.seed = seed});
    const Tensors wanted = grad(expected, {x, weight, bias}, {.seed = seed});
    for (std::size_t i = 0; i < 3; ++i) BOOST_TEST(relative_error(got[i], wanted[i]) < tolerance);
  });
}

BOOST_AUTO_TEST_SUITE_END()

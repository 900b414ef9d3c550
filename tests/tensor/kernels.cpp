// Each kernel against a naive loop in double, over random layouts and on both sides of every size
// at which the code takes another path.

#include "trials.hpp"

namespace {

Verdict matches(const Tensor& actual, const std::vector<double>& expected, double tolerance) {
  return allclose(flatten(actual), tensor(expected), {.rtol = tolerance, .atol = tolerance});
}

std::vector<double> naive_product(const Tensor& a, const Tensor& b) {
  const auto left = a.to_vector<double>(), right = b.to_vector<double>();
  const Size k = a.size(-1), n = b.size(-1), rows = a.size(0);
  std::vector<double> result(rows * n);
  const double *x = left.data(), *y = right.data();
  double* out = result.data();
  for (Size i = 0; i < rows; ++i) {
    for (Size p = 0; p < k; ++p) {
      for (Size j = 0; j < n; ++j) out[i * n + j] += x[i * k + p] * y[p * n + j];
    }
  }
  return result;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(kernels, Fixture)

BOOST_AUTO_TEST_CASE(pointwise_loops_broadcast_over_any_layout) {
  repeat(80, [](DType dtype, double tolerance) {
    const Shape shape{pick({1, 2, 3}), pick({1, 5, 70}),
                      pick({0, 1, 3, 4, 7, 8, 9, 16, 17, 255, 257, 1000})};
    const Shape other{pick({1, shape[0]}), pick({1, shape[1]}), pick({1, shape[2]})};
    const Tensor a = random_view(shape, dtype), b = random_view(other, dtype);
    const auto x = a.to_vector<double>(), y = b.to_vector<double>();
    std::vector<double> expected;
    for (Size i = 0; i < a.numel(); ++i) {
      const double second =
          y[(i / shape[2] / shape[1] % other[0] * other[1] + i / shape[2] % other[1]) * other[2] +
            i % other[2]];
      expected.push_back(x[i] > second ? std::tanh(x[i]) : second - x[i]);
    }
    BOOST_TEST(matches(where(a > b, tanh(a), b - a), expected, tolerance));
  });
}

BOOST_AUTO_TEST_CASE(no_result_depends_on_the_order_of_axes_in_memory) {
  repeat(40, [](DType dtype, double tolerance) {
    const Shape shape{pick({1, 3}), pick({2, 17, 40}), pick({1, 5, 30}), pick({1, 4, 33})};
    const Tensor x = randn(shape, dtype), y = randn(shape, dtype);
    const Tensor by_channel = randn({shape[1], 1, 1}, dtype);
    const Size axis = pick({0, 1, 2, 3});
    const auto results = [&](const Tensor& stored_x, const Tensor& stored_y) {
      const Tensor a = track(stored_x), b = track(stored_y);
      Tensors all{tanh(a) * b + by_channel,
                  where(a > b, a, 2),
                  clamp(a, -0.5, b),
                  sum(a, axis),
                  amax(a * b, {axis, (axis + 2) % 4}),
                  softmax(a + b, axis),
                  cumsum(-a, axis),
                  flatten(exp(a), 1),
                  cat({a * 2, b}, axis),
                  matmul(a + 1, transpose(b * 3)),
                  to(a - b, DType::f64),
                  argmax(a + 0, axis),
                  roll(a * a, 1, axis)};
      Tensor loss = zeros({}, dtype);
      for (const Tensor& result : all) loss += sum(result * sin(to(result, dtype)));
      for (const Tensor& gradient : grad(loss, {a, b})) all.push_back(gradient / loss.item());
      return all;
    };
    const auto shuffled = [](const Tensor& t) {
      return stored_as(t, randperm(4).to_vector<Size>());
    };
    const Tensors wanted = results(x, y), got = results(shuffled(x), shuffled(y));
    for (std::size_t i = 0; i < got.size(); ++i) BOOST_TEST_CONTEXT("result " << i) {
        BOOST_TEST(close(got[i], wanted[i], 10 * tolerance));
      }
  });
}

BOOST_AUTO_TEST_CASE(reductions_cover_any_axes) {
  repeat(60, [](DType dtype, double tolerance) {
    const Shape shape{pick({1, 2, 3}), pick({1, 4, 64, 65}),
                      pick({1, 3, 8, 9, 31, 32, 33, 257, 1025})};
    const Size chosen = pick({1, 2, 3, 4, 5, 6, 7});
    Axes axes;
    Shape kept = shape;
    for (Size axis = 0; axis < 3; ++axis) {
      if ((chosen >> axis & 1) != 0) axes.push_back(axis);
      if ((chosen >> axis & 1) != 0) kept[axis] = 1;
    }
    const Tensor x = random_view(shape, dtype);
    std::vector<double> sums(kept.numel()), tops(kept.numel(), -inf);
    for (Size i = 0; const double value : x.to_vector<double>()) {
      const Size place =
          (i / shape[2] / shape[1] % kept[0] * kept[1] + i / shape[2] % kept[1]) * kept[2] +
          i % kept[2];
      sums[place] += value;
      tops[place] = std::max(tops[place], value);
      ++i;
    }
    BOOST_TEST(matches(sum(x, axes), sums, tolerance));
    BOOST_TEST(matches(amax(x, axes), tops, 0));
  });
}

BOOST_AUTO_TEST_CASE(short_rows_of_every_length_broadcast_and_reduce) {
  repeat(4, [](DType dtype, double) {
    for (Size length = 1; length <= 66; length += length == 34 ? 29 : 1) {
      for (const Size rows : {15, 16, 17, 255, 256, length < 4 ? 40'001 : 531}) {
        BOOST_TEST_INFO_SCOPE(rows << " rows of " << length);
        // Whole numbers, whose sums are exact.
        const auto whole = [&](const Shape& shape) { return to(randint(19, shape) - 9, dtype); };
        const Tensor x = whole({rows, length}), row = whole({length}), column = whole({rows, 1});
        const auto xs = x.to_vector<double>(), by_row = row.to_vector<double>(),
                   by_column = column.to_vector<double>();
        std::vector<double> scaled, chosen, across(rows), down(length), tops(rows, -inf),
            lows(length, inf);
        for (Size i = 0; i < x.numel(); ++i) {
          const Size r = i / length, c = i % length;
          scaled.push_back(xs[i] * by_row[c] + by_column[r]);
          chosen.push_back(by_column[r] > 0 ? xs[i] : by_row[c]);
          across[r] += xs[i];
          down[c] += xs[i];
          tops[r] = std::max(tops[r], xs[i]);
          lows[c] = std::min(lows[c], xs[i]);
        }
        const Tensor apart = slice(cat({x, x}, 1), 1, length), turned = stored_as(x, {1, 0});
        for (const Tensor& same_values : {x, apart, turned})
          BOOST_TEST((same_values * row + column).to_vector<double>() == scaled);
        const auto integers = [](const Tensor& t) { return to(t, DType::i64); };
        BOOST_TEST((integers(x) * integers(row) + integers(column)).to_vector<double>() == scaled);
        BOOST_TEST(where(column > 0, x, row).to_vector<double>() == chosen);
        BOOST_TEST(sum(x, -1).to_vector<double>() == across);
        BOOST_TEST(sum(x, 0).to_vector<double>() == down);
        BOOST_TEST(amax(x, -1).to_vector<double>() == tops);
        BOOST_TEST(amin(x, 0).to_vector<double>() == lows);
        // A NaN stays in its own row.
        const Tensor spoilt = with_slice(x, {7, -1}, not_a_number);
        BOOST_TEST(same(isnan(sum(spoilt, -1)) | isnan(amax(spoilt, -1)), arange(rows) == 7));
        BOOST_TEST(isnan(amax(spoilt, -1))[7].item() == 1);
      }
    }
  });
}

BOOST_AUTO_TEST_CASE(row_kernels_match_their_formulas) {
  repeat(40, [](DType dtype, double tolerance) {
    const Size rows = pick({1, 3, 30}), width = pick({2, 3, 7, 8, 9, 32, 33, 40, 1023, 1025});
    const Tensor x = random_view({rows, width}, dtype), dy = random_view({rows, width}, dtype);
    const auto values = x.to_vector<double>();
    std::vector<double> shares, standard;
    for (Size row = 0; row < rows; ++row) {
      const std::span line(&values[row * width], width);
      double total = 0, center = 0, variance = 0;
      for (const double value : line)
        std::tie(total, center) =
            std::pair(total + std::exp(value), center + value / static_cast<double>(width));
      for (const double value : line)
        variance += std::pow(value - center, 2) / static_cast<double>(width);
      for (const double value : line) shares.push_back(std::exp(value) / total);
      for (const double value : line)
        standard.push_back((value - center) / std::sqrt(variance + 0.1));
    }
    BOOST_TEST(matches(softmax(x), shares, tolerance));
    BOOST_TEST(matches(exp(log_softmax(x)), shares, tolerance));
    BOOST_TEST(matches(normalize(x, 0.1), standard, tolerance));
    // The backward kernels against the same derivatives in ops.
    const Tensor leaf = track(x);
    const Tensor loss = sum((softmax(leaf) + normalize(leaf, 0.1)) * dy) +
                        cross_entropy(leaf, randint(width, {rows}));
    const Tensor composed = grad(loss, leaf, {.create_graph = true});
    BOOST_TEST(close(grad(loss, leaf), composed, 10 * tolerance));
  });
}

BOOST_AUTO_TEST_CASE(products_agree_across_every_kernel) {
  const auto check = [](Size m, Size k, Size n, DType dtype, double tolerance) {
    const Tensor a = random_view({m, k}, dtype), b = random_view({k, n}, dtype),
                 bias = randn({n}, dtype);
    const auto expected = naive_product(a, b);
    BOOST_TEST(matches(matmul(a, b), expected, tolerance));
    BOOST_TEST(matches(matmul(stack({a, a}), unsqueeze(b, 0))[1], expected, tolerance));
    // A weight is packed from its third use on.
    const Parameter by_rows(transpose(b)), by_columns(b);
    for (int use = 0; use < 4; ++use) {
      const Tensor first = linear(a, by_rows, bias) - bias, second = matmul(a, by_columns);
      if (use % 3 != 0) continue;
      BOOST_TEST(matches(first, expected, tolerance));
      BOOST_TEST(matches(second, expected, tolerance));
    }
  };
  repeat(120, [&](DType dtype, double tolerance) {
    check(pick({0, 1, 1, 2, 5, 6, 7, 9, 13, 64, 65, 193}), pick({0, 1, 3, 4, 50, 256, 257}),
          pick({1, 2, 7, 8, 15, 16, 17, 40, 70, 81, 170}), dtype, tolerance);
  });
  repeat(4, [&](DType dtype, double tolerance) { check(200, 210, 205, dtype, tolerance); });
}

BOOST_AUTO_TEST_CASE(few_rows_times_a_large_weight_agree_with_loops) {
  repeat(24, [](DType dtype, double tolerance) {
    const Tensor x = random_view({pick({1, 2, 6, 7}), pick({255, 256, 300, 577})}, dtype);
    const Tensor weight = randn({pick({16, 129, 270}), x.size(1)}, dtype);
    BOOST_TEST(matches(linear(x, weight), naive_product(x, transpose(weight)), tolerance));
  });
}

BOOST_AUTO_TEST_CASE(a_packed_weight_follows_its_updates) {
  const Parameter weight(randn({40, 300}));
  const Tensor x = randn({8, 300});
  optim::SGD sgd({.lr = 0.1});
  for (int step = 0; step < 3; ++step) {
    for (int use = 0; use < 3; ++use)
      BOOST_TEST(matches(linear(x, weight), naive_product(x, transpose(weight)), 1e-3));
    BOOST_TEST(matches(linear(x, slice(weight, 0, 20)),
                       naive_product(x, transpose(slice(weight, 0, 20))), 1e-3));
    sgd.step(weight, backward(sum(linear(x, weight))));
  }
}

BOOST_AUTO_TEST_CASE(indexing_and_ordering_match_loops) {
  repeat(12, [](DType dtype, double tolerance) {
    const Size rows = pick({1, 5, 200}), width = pick({1, 9, 120});
    const Tensor x = random_view({rows, width}, dtype), indices = randint(width, {rows, width});
    const auto values = x.to_vector<double>();
    std::vector<double> gathered, scattered = values, sorted = values, running = values;
    for (Size i = 0; const Size index : indices.to_vector<Size>()) {
      gathered.push_back(values[i / width * width + index]);
      scattered[i / width * width + index] += values[i];
      if (i % width == 0) std::ranges::sort(std::span(&sorted[i], width));
      if (i >= width) running[i] += running[i - width];
      ++i;
    }
    BOOST_TEST(matches(gather(x, 1, indices), gathered, 0));
    BOOST_TEST(matches(scatter_add(x, 1, indices, x), scattered, tolerance));
    BOOST_TEST(matches(sort(x).values, sorted, 0));
    BOOST_TEST(matches(cumsum(x, 0), running, tolerance));
  });
}

BOOST_AUTO_TEST_CASE(reshaping_a_view_keeps_row_major_order) {
  repeat(200, [](DType dtype, double) {
    const Tensor x = broadcast_to(random_view({pick({1, 2}), pick({1, 3, 6}), pick({1, 4})}, dtype),
                                  {2, -1, -1, -1});
    Shape shape;
    Size rest = x.numel();
    while (shape.size() < 3) {
      shape.push_back(std::gcd(rest, pick({1, 2, 3, 4, 6})));
      rest /= shape[-1];
    }
    shape.insert(pick({0, 3}), rest);
    BOOST_TEST(reshape(x, shape).to_vector<double>() == x.to_vector<double>());
  });
}

BOOST_AUTO_TEST_CASE(transposed_products_agree_where_columns_lie_far_apart) {
  repeat(8, [](DType dtype, double tolerance) {
    const Size m = pick({127, 128, 255, 256, 265}), k = pick({5, 260}),
               n = pick({31, 64, 150, 270});
    const Tensor a = transpose(randn({k, m}, dtype)), b = random_view({k, n}, dtype);
    BOOST_TEST(matches(matmul(a, b), naive_product(a, b), tolerance));
  });
}

BOOST_AUTO_TEST_CASE(the_largest_products_agree_with_their_rows) {
  repeat(2, [](DType dtype, double tolerance) {
    const Tensor x = randn({650, 640}, dtype), w = randn({660, 640}, dtype),
                 bias = randn({660}, dtype);
    const Tensor rows = tensor({0, 333, 649});
    BOOST_TEST(matches(linear(x, w, bias)[rows] - bias, naive_product(x[rows], transpose(w)),
                       3 * tolerance));
  });
}

BOOST_AUTO_TEST_SUITE_END()

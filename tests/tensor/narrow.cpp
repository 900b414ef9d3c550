#include "trials.hpp"

namespace {

struct Format {
  DType dtype;
  int digits, lowest_exponent, highest_exponent;

  /// Every finite value that is not negative, in order, and then the next power of two.
  std::vector<double> values() const {
    std::vector<double> all;
    const int steps = 1 << digits;
    all.reserve(steps);
    for (int i = 0; i < steps; ++i) all.push_back(std::ldexp(i, lowest_exponent - digits));
    for (int exponent = lowest_exponent; exponent <= highest_exponent; ++exponent) {
      for (int i = 0; i < steps; ++i) all.push_back(std::ldexp(steps + i, exponent - digits));
    }
    all.push_back(std::ldexp(1, highest_exponent + 1));
    return all;
  }
};

constexpr std::array formats{Format{DType::bf16, 7, -126, 127}, Format{DType::f16, 10, -14, 15}};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(narrow_floats, Fixture)

BOOST_AUTO_TEST_CASE(every_value_is_kept_and_the_rest_round_to_the_nearest_or_the_even) {
  for (const Format& format : formats) {
    const std::vector<double> values = format.values();
    std::vector<float> given;
    std::vector<double> wanted;
    for (std::size_t i = 0; i + 1 < values.size(); ++i) {
      const double low = values[i], high = i + 2 < values.size() ? values[i + 1] : inf;
      const auto middle = static_cast<float>((low + values[i + 1]) / 2);
      for (const float sign : {1.0F, -1.0F}) {
        given.insert(given.end(),
                     {sign * static_cast<float>(low), sign * std::nextafter(middle, 0.0F),
                      sign * middle, sign * std::nextafter(middle, HUGE_VALF)});
        wanted.insert(wanted.end(),
                      {sign * low, sign * low, sign * (i % 2 == 0 ? low : high), sign * high});
      }
    }
    const Tensor narrow = to(tensor(given), format.dtype);
    BOOST_TEST(narrow.to_vector<double>() == wanted);
    BOOST_TEST(to(narrow, DType::f32).to_vector<double>() == wanted);
    const Tensor special = tensor({inf, -inf, not_a_number});
    BOOST_TEST(same(to(special, format.dtype), special));
  }
}

BOOST_AUTO_TEST_CASE(products_and_embeddings_read_them_as_f32) {
  repeat(80, [](DType wide, double) {
    const DType dtype = wide == DType::f32 ? DType::bf16 : DType::f16;
    const Size depth = pick({0, 3, 16, 33, 256, 300, 577}), width = pick({1, 15, 16, 70, 300});
    // Whole numbers, whose sums are exact.
    const Tensor x = to(randint(9, {pick({1, 1, 2, 6, 7, 40}), depth}) - 4, DType::f32);
    const Tensor weight = to(randint(9, {width, depth}) - 4, DType::f32),
                 bias = arange(width) * 0.25;
    const Tensor narrow = to(weight, dtype), expected = linear(x, weight);
    BOOST_TEST(same(linear(x, narrow, bias), expected + bias));
    BOOST_TEST(same(matmul(x, stored_as(transpose(narrow), {0, 1})), expected));
    BOOST_TEST(same(matmul(narrow, transpose(x)), transpose(expected)));
    BOOST_TEST(same(slope([&](const Tensor& at) { return linear(at, narrow); }, x),
                    broadcast_to(sum(weight, 0), x.shape())));
    const Tensor ids = randint(width, {2, 3}), rows = embedding(ids, narrow);
    BOOST_TEST(same(rows, weight[ids]));
    BOOST_TEST(rows.dtype() == DType::f32);
  });
}

BOOST_AUTO_TEST_CASE(views_joins_and_files_keep_them) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const Tensor x = to(randn({4, 6}), dtype);
    io::save_safetensors(folder / "s", {{"x", transpose(x)}});
    const Tensor back = io::load(folder / "s", {.keep_narrow = true}).tensors.at("x");
    for (const Tensor& kept :
         {transpose(x), flatten(transpose(x)), x[1], cat({x, x}), stack({x, x}),
          with_slice(x, {0}, x[1]), with_slice(x, {0}, 2.5), back})
      BOOST_TEST(kept.dtype() == dtype);
    BOOST_TEST(same(back, transpose(x)));
    BOOST_TEST(io::load(folder / "s").tensors.at("x").dtype() == DType::f32);
    BOOST_TEST(cat({x, randn({1, 6})}).dtype() == DType::f32);
  }
  io::save_npy(folder / "n", ones({2}, DType::f16));
  BOOST_TEST(io::load_npy(folder / "n", {.keep_narrow = true}).dtype() == DType::f16);
  CHECK_ERROR(io::save_npy(folder / "n", ones({2}, DType::bf16)), "bf16");
}

BOOST_AUTO_TEST_CASE(a_narrow_parameter_must_be_frozen_to_train_around_it) {
  const nn::Sequential model{nn::Linear(3, 4), nn::Linear(4, 4, {.dtype = DType::bf16})};
  const Tensor x = randn({2, 3});
  const auto before = nn::clone(model);
  optim::SGD sgd;
  CHECK_ERROR(sgd.step(model, backward(sum(model(x)))), "1.weight", "bf16", "freeze");
  BOOST_TEST(same_state(model, before));
  nn::freeze(model.layers[1]);
  sgd.step(model, backward(sum(model(x))));
  BOOST_TEST(!same_state(model.layers[0], before.layers[0]));
  BOOST_TEST(same_state(model.layers[1], before.layers[1]));
}

BOOST_AUTO_TEST_SUITE_END()

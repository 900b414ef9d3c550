#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(layers, Fixture)

BOOST_AUTO_TEST_CASE(every_layer_passes_gradcheck) {
  using namespace nn;
  const Tensor x = randn({3, 2, 4}), image = randn({2, 2, 4, 4});
  for (const Layer& layer : std::vector<Layer>{
           Linear(4, 2), Affine(4, 2, {.dropout = 0.5}), GeluLayer(4, 3, {true, 0.2}),
           LayerNorm1D(4), RMSNorm(4), GroupNorm(2, 2), BatchNorm1d(2),
           Conv1d(2, 2, 2, {.padding = Padding::same()}), ConvTranspose1d(2, 1, 2, {.stride = 2}),
           MaxPool1d(2), AvgPool1d(2), Residual(Linear(4, 4)),
           MultiheadAttention(4, 2, {.dropout = 0.2}), RNNCell(4, 2), GRUCell(4, 2),
           TransformerEncoderLayer(4, 2, {.dim_feedforward = 3, .activation = gelu})}) {
    BOOST_TEST(gradcheck({.order = 2, .full_jacobian_limit = 60}, layer, x));
  }
  for (const Layer& layer :
       std::vector<Layer>{Conv2d(2, 4, {2, 3}, {.groups = 2}),
                          ConvTranspose2d(2, 1, 2, {.stride = 2, .output_padding = 1}),
                          BatchNorm2d(2), MaxPool2d(2), AvgPool2d(3), Flatten()}) {
    BOOST_TEST(gradcheck(layer, image));
  }
  BOOST_TEST(gradcheck(TransformerDecoderLayer(4, 2, {.dim_feedforward = 3, .activation = gelu}), x,
                       randn({2, 2, 4})));
  for (const Layer& layer : std::vector<Layer>{
           Conv3d(infer, 2, 2), ConvTranspose3d(2, 1, 2, {.stride = 2}), BatchNorm3d(2),
           MaxPool3d(2), AvgPool3d(2), AdaptiveAvgPool3d(2), Upsample({.scale_factor = {1.5}})}) {
    const Tensor volume = randn({2, 2, 2, 3, 2});
    initialize(layer, volume);
    BOOST_TEST(gradcheck(layer, volume));
  }
  BOOST_TEST(gradcheck(Embedding(5, 2), tensor({{0, 4}, {4, 1}})));
  BOOST_TEST(gradcheck(LSTMCell(4, 2), x[0], LSTMState{randn({2, 2}), randn({2, 2})}));
  BOOST_TEST(gradcheck(RNN(4, 2, {.nonlinearity = Nonlinearity::relu}), x, randn({1, 2, 2})));
  BOOST_TEST(gradcheck(GRU(4, 2, {.num_layers = 2, .dropout = 0.5}), x[0]));
  const LSTM lstm(4, 3, {.num_layers = 2, .bidirectional = true, .proj_size = 2});
  BOOST_TEST(gradcheck(lstm, x, LSTMState{}, Lengths{1, 3}));
  BOOST_TEST(gradcheck([&](const Tensor& input) { return lstm(input).output; }, x));
  BOOST_TEST(gradcheck([&](const Tensor& input) { return lstm(input).state.c; }, x));
}

BOOST_AUTO_TEST_CASE(embedding_gradients_have_the_published_values) {
  const nn::Embedding embed(
      tensor({{-0.3458893, -0.30371523, -0.3712057, 0.14303583, -0.0268966},
              {0.11733949, 0.14059687, -0.10670426, -0.09373143, 0.18974298}}));
  const auto first_column = [&](const Tensor& ids) {
    return select(backward(mean(square(embed(ids))))[embed.weight], 1, 0);
  };
  BOOST_TEST(close(first_column(tensor({0, 0, 1})), tensor({-0.09223715, 0.015645266})));
  BOOST_TEST(close(first_column(tensor({{0, 0}, {0, 1}})), tensor({-0.103766784, 0.011733949})));
}

BOOST_AUTO_TEST_CASE(the_padding_row_starts_at_zero_and_gets_no_gradient) {
  const nn::Embedding embed(3, 2, {.padding_idx = -1});
  BOOST_TEST(same(embed(tensor(2)), zeros({2})));
  BOOST_TEST(
      same(backward(sum(embed(tensor({2, 0}))))[embed.weight], tensor({{1, 1}, {0, 0}, {0, 0}})));
}

BOOST_AUTO_TEST_CASE(layer_norm_has_the_published_gradient_and_reports_in_order) {
  const nn::LayerNorm1D norm(5);
  BOOST_TEST(close(backward(mean(norm(randn({3, 5}))))[norm.beta], full({5}, 0.2)));
  optim::SGD sgd;
  Gradients gradients;
  BOOST_TEST(text_of(sgd.update(norm, gradients)) ==
             "no gradient: weight [5]\nno gradient: bias [5]\n");
  gradients.set(norm.gamma, ones({5}));
  BOOST_TEST(text_of(sgd.update(norm, gradients)) == "no gradient: bias [5]\n");
  gradients.set(norm.beta, ones({5}));
  BOOST_TEST(sgd.update(norm, gradients).empty());
  nn::reset_parameters(norm);
  BOOST_TEST(same(stack({norm.gamma, norm.beta}), stack({ones({5}), zeros({5})})));
}

BOOST_AUTO_TEST_CASE(layers_start_at_their_documented_scales) {
  const auto bound = [](const Tensor& weight, double expected) {
    return allclose(amax(abs(weight)), tensor(expected), {.rtol = 0.03});
  };
  BOOST_TEST(bound(nn::Linear(100, 200).weight, 0.1));
  BOOST_TEST(bound(nn::Linear(100, 200).bias, 0.1));
  BOOST_TEST(bound(nn::Conv2d(4, 200, 5).bias, 0.1));
  BOOST_TEST(bound(nn::Affine(100, 50).weight, 0.2));
  BOOST_TEST(bound(nn::Embedding(400, 8).weight, 0.05));
  BOOST_TEST(bound(nn::GRU(9, 25).cells[0].weight_ih, 0.2));
  BOOST_TEST(allclose(stddev(nn::GeluLayer(200, 100).weight), tensor(0.1), {.rtol = 0.03}));
  const Tensor rows = nn::init::orthogonal({3, 8});
  BOOST_TEST(close(matmul(rows, transpose(rows)), eye(3)));
}

BOOST_AUTO_TEST_CASE(affine_drops_at_its_rate_times_its_factor) {
  const nn::Affine layer(1, 20'000,
                         {.dropout = 0.5, .drop_factor = 0.5, .weight_init = nn::init::ones});
  const Tensor y = layer(ones({1}));
  BOOST_TEST(allclose(stack({mean(y == 0), mean(y)}), tensor({0.25, 1.0}), {.atol = 0.02}));
  nn::set_training(layer, false);
  BOOST_TEST(same(layer(ones({1})), ones_like(y)));
}

BOOST_AUTO_TEST_CASE(batch_norm_keeps_running_statistics) {
  const nn::BatchNorm1d norm(1, {.epsilon = 0, .momentum = 0.5});
  BOOST_TEST(close(norm(tensor({{1.0}, {3.0}})), tensor({{-1}, {1}})));
  nn::set_training(norm, false);
  BOOST_TEST(close(norm(tensor({{4.0}})), 3 / sqrt(tensor({{1.5}}))));
}

BOOST_AUTO_TEST_CASE(a_padded_sequence_runs_as_if_alone) {
  const nn::LSTM lstm(2, 3, {.num_layers = 2, .batch_first = true, .bidirectional = true});
  const Tensor x = with_slice(randn({2, 4, 2}), {0, Slice{2}}, not_a_number);
  const auto batch = lstm(x, {}, {2, 4}), alone = lstm(x[{0, Slice{0, 2}}]);
  BOOST_TEST(close(batch.output[0], cat({alone.output, zeros({2, 6})})));
  BOOST_TEST(close(select(batch.state.c, 1, 0), alone.state.c));
  BOOST_TEST(close(batch.output[1], lstm(x[1]).output));
  BOOST_TEST(all(isfinite(backward(sum(batch.output))[lstm.cells[0].weight_ih])).item() == 1);
  BOOST_TEST(lstm(zeros({2, 0, 2})).output.shape() == (Shape{2, 0, 6}));
}

BOOST_AUTO_TEST_CASE(attention_ignores_padding_and_the_future) {
  const nn::MultiheadAttention attention(4, 2);
  const Tensor x = randn({3, 4}), start = slice(x, 0, 0, 2);
  BOOST_TEST(close(attention(x, {.key_padding_mask = tensor({false, false, true})}),
                   attention(x, start, start)));
  BOOST_TEST(close(attention(x, {.is_causal = true})[1], attention(start)[1]));
}

BOOST_AUTO_TEST_CASE(bad_options_and_inputs_are_named) {
  CHECK_ERROR(nn::LSTMCell(2, 2, {.nonlinearity = nn::Nonlinearity::relu}), "nonlinearity");
  CHECK_ERROR(nn::BatchNorm1d(2, {.epsilon = -1}), "epsilon is -1");
  CHECK_ERROR(nn::LSTM(2, 3, {.dropout = 1.5}), "LSTM", "dropout");
  CHECK_ERROR(nn::LSTM(2, 3, {.proj_size = -1}), "proj_size");
  CHECK_ERROR(nn::LSTM(2, 3, {.proj_size = 3}), "proj_size");
  CHECK_ERROR(nn::GRU(2, 3, {.proj_size = 1}), "proj_size");
  CHECK_ERROR(nn::GRU(2, 3)(ones({4, 1, 2}), {}, {0}), "lengths", "0");
  CHECK_ERROR(nn::GRU(2, 3)(ones({4, 1, 2}), {}, {5}), "lengths", "5");
  CHECK_ERROR(nn::RNN(2, 3)(ones({4, 1, 2}), ones({1, 3})), "RNN", "[1, 1, 3]");
  CHECK_ERROR(nn::Linear(16, 2)(ones({32, 8})), "Linear", "[32, 8]", "[..., 16]");
  CHECK_ERROR(nn::LayerNorm1D(5)(ones({1})), "LayerNorm1D", "[..., 5]");
  CHECK_ERROR(nn::Conv2d(3, 2, 1)(ones({1, 2, 4, 4})), "Conv2d", "[batch, 3, height, width]");
  CHECK_ERROR(nn::BatchNorm2d(3)(ones({2, 3})), "BatchNorm2d");
  CHECK_ERROR(nn::MultiheadAttention(5, 2), "2 heads");
  CHECK_ERROR(nn::MultiheadAttention(4, 2)(ones({3, 2, 4}), {.mask = zeros({2, 3, 3})}),
              "by example or by head");
}

BOOST_AUTO_TEST_SUITE_END()

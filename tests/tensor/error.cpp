// This file is compiled with line numbers.

#include <future>

#include <spool/nn/config.hpp>

#include "support.hpp"

namespace {

Error error_from(const std::function<void()>& body) {
  try {
    body();
    default_device().synchronize();
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("nothing was thrown");
}

Verdict is_line(const std::optional<Location>& place, int line) {
  if (!place) return {false, "there is no location"};
  return {std::string_view(place->file).ends_with("tests/tensor/error.cpp") && place->line == line,
          "it is " + detail::describe_place(*place)};
}

std::string line_text(int line) { return "error.cpp:" + std::to_string(line); }

}  // namespace

/// Checks the calling line of what `expression` throws.
#define CHECK_CALLED_HERE(expression) \
  BOOST_TEST(is_line(error_from([&] { static_cast<void>(expression); }).location(), __LINE__))

/// Checks that a layer that is made on this line says so when it is given these inputs.
#define CHECK_MADE_HERE(layer, ...) \
  BOOST_TEST(is_line(error_from([&] { (layer)(__VA_ARGS__); }).layer_location(), __LINE__))

BOOST_FIXTURE_TEST_SUITE(errors, Fixture)

BOOST_AUTO_TEST_CASE(an_error_gives_the_calling_line) {
  const Tensor x = ones({2, 3});
  CHECK_CALLED_HERE(matmul(x, x));
  CHECK_CALLED_HERE(x + ones({4}));
  CHECK_CALLED_HERE(x.size(5));
  CHECK_CALLED_HERE(Tensor().shape());
  CHECK_CALLED_HERE(io::load_npy(folder / "missing.npy"));
  CHECK_CALLED_HERE(Device::named("abacus"));
  CHECK_CALLED_HERE(optim::step_decay(1, 0));
  CHECK_CALLED_HERE(distributions::Normal(x, ones({4})));
  CHECK_CALLED_HERE(nn::Layer(relu).as<nn::Linear>());
}

BOOST_AUTO_TEST_CASE(the_text_ends_with_the_places_and_the_message_does_not) {
  const int line = __LINE__ + 1;
  const nn::Linear layer(3, 4);
  const Error error = error_from([&] { layer(ones({5})); });
  BOOST_TEST(error.message() == "Linear: the input is [5], but the layer wants [..., 3]");
  BOOST_TEST(mentions(error.what(), {"[..., 3] (layer made at ", line_text(line) + ", called from ",
                                     line_text(line + 1) + ")"}));
}

BOOST_AUTO_TEST_CASE(a_users_own_error_keeps_its_text) {
  const Error own = error_from([] { throw Error("mine"); });
  BOOST_TEST(is_line(own.location(), __LINE__ - 1));
  BOOST_TEST(own.what() == "mine");
  BOOST_TEST(!own.layer_location());
}

BOOST_AUTO_TEST_CASE(an_error_in_a_backward_function_gives_the_line_inside_it_once) {
  const Tensor x = track(ones({2}));
  const int line = __LINE__ + 1;
  const auto faulty = [](const Tensor& dy) { return dy + ones({3}); };
  const Error error = error_from([&] { backward(sum(record("odd", detach(x), wrt(x, faulty)))); });
  BOOST_TEST(is_line(error.location(), line));
  BOOST_TEST(std::string_view(error.message()).find("called from") == std::string_view::npos);
}

BOOST_FIXTURE_TEST_CASE(an_error_on_a_worker_thread_gives_the_callers_line, OnCpu) {
  const int threads = num_threads();
  set_num_threads(2);
  const Tensor x = with_slice(zeros({1 << 20}), {-1}, inf);
  CHECK_CALLED_HERE(to(x, DType::i64));
  set_num_threads(threads);
}

BOOST_AUTO_TEST_CASE(every_kind_of_layer_says_where_it_was_made) {
  const Tensor x = ones({7}), image = ones({1, 7, 1, 1});
  CHECK_MADE_HERE(nn::Linear(3, 4), x);
  CHECK_MADE_HERE(nn::Affine(3, 4), x);
  CHECK_MADE_HERE(nn::GeluLayer(3, 4), x);
  CHECK_MADE_HERE(nn::Embedding(3, 4), x);
  CHECK_MADE_HERE(nn::Dropout(0.5), Tensor());
  CHECK_MADE_HERE(nn::LayerNorm1D(3), x);
  CHECK_MADE_HERE(nn::RMSNorm(3), x);
  CHECK_MADE_HERE(nn::GroupNorm(1, 3), image);
  CHECK_MADE_HERE(nn::BatchNorm2d(7), image);
  CHECK_MADE_HERE(nn::Conv1d(3, 4, 3), x);
  CHECK_MADE_HERE(nn::Conv2d(7, 4, 3), image);
  CHECK_MADE_HERE(nn::ConvTranspose2d(3, 4, 3), image);
  CHECK_MADE_HERE(nn::Conv3d(1, 4, 3), image);
  CHECK_MADE_HERE(nn::ConvTranspose3d(3, 4, 3), image);
  CHECK_MADE_HERE(nn::MaxPool2d(2), image);
  CHECK_MADE_HERE(nn::PixelShuffle(2), image);
  CHECK_MADE_HERE(nn::Flatten(1), x);
  CHECK_MADE_HERE(nn::Residual(nn::Linear(7, 4)), x);
  CHECK_MADE_HERE(nn::RNNCell(3, 4), x);
  CHECK_MADE_HERE(nn::LSTMCell(3, 4), x);
  CHECK_MADE_HERE(nn::GRUCell(3, 4), x);
  CHECK_MADE_HERE(nn::LSTM(3, 4), x);
  CHECK_MADE_HERE(nn::MultiheadAttention(4, 2), x);
  CHECK_MADE_HERE(nn::TransformerEncoderLayer(7, 1), x);
  CHECK_MADE_HERE(nn::TransformerDecoderLayer(4, 2), x, x);
  CHECK_MADE_HERE(nn::Layer([](const Tensor& y) { return y + ones({2}); }), x);
}

BOOST_AUTO_TEST_CASE(so_does_one_that_cannot_be_made) {
  CHECK_MADE_HERE(nn::Linear(3, -4), Tensor());
  CHECK_MADE_HERE(nn::TransformerEncoderLayer(7, 2), Tensor());
}

BOOST_AUTO_TEST_CASE(the_innermost_layer_is_named_through_ties_and_copies) {
  const nn::Embedding embedding(3, 4);
  const int line = __LINE__ + 1;
  const nn::Linear head(4, 3);
  nn::tie(embedding.weight, head.weight);
  const nn::Sequential model{relu, nn::Residual(nn::clone(head))};
  BOOST_TEST(is_line(error_from([&] { model(ones({5})); }).layer_location(), line));
  BOOST_TEST(!error_from([] { ones({2}) + ones({3}); }).layer_location());
}

BOOST_AUTO_TEST_CASE(a_layer_in_a_list_gives_its_position) {
  const auto misfit = [](const Tensor& y) { return y + ones({2}); };
  CHECK_ERROR((nn::Sequential{relu, relu, misfit}(ones({3}))), "in layer 2 of a Sequential");
  CHECK_ERROR(nn::Sequential(nn::Flatten(0), misfit)(ones({3})), "in layer 1 of a Sequential");
}

BOOST_AUTO_TEST_CASE(a_thread_with_no_line_of_the_users_gives_none) {
  const Error error =
      error_from([] { std::async(std::launch::async, nn::Linear(3, 4), ones({5})).get(); });
  BOOST_TEST(!error.location());
}

BOOST_AUTO_TEST_CASE(a_layer_from_a_config_gives_its_place_there) {
  const auto model = nn::from_config_file(write("net.json", R"([{"type": "ReLU.v1"},
    {"type": "Residual.v1", "layers": [{"type": "Linear.v1", "in": 3, "out": 3}]}])"));
  CHECK_ERROR(model(ones({5})), "net.json, layer 1, layer 0, called from");
}

BOOST_AUTO_TEST_SUITE_END()

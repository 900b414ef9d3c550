// The time of a layer under vmap, forward and back, over that of the same layer batched by hand.
// Exits with 1 if one passes the limit.

#include <fmt/format.h>

#include <spool/spool.hpp>

#include "computed.hpp"
#include "timing.hpp"

using namespace spool;

namespace {

constexpr double limit = 1.2;

/// `layer` takes a batch. One example is a batch of one, unless the layer needs no such axis.
bool is_within_limit(std::string_view name, const TensorFunction& layer, const Tensor& xs,
                     bool needs_axis = false) {
  const TensorFunction of_one = [&](const Tensor& x) {
    return needs_axis ? squeeze(layer(unsqueeze(x, 0)), 0) : layer(x);
  };
  const Tensor input = is_floating(xs.dtype()) ? track(xs) : xs, seed = randn(layer(xs).shape());
  const auto time_of = [&](const TensorFunction& f) {
    return fastest_microseconds([&] { backward(computed(f(input)), {.seed = seed}); });
  };
  double by_hand = HUGE_VAL, mapped = HUGE_VAL;
  for (int round = 0; round < 3; ++round) {
    by_hand = std::min(by_hand, time_of(layer));
    mapped = std::min(mapped, time_of(vmap(of_one)));
  }
  const double ratio = mapped / by_hand;
  fmt::print("| {} on {} | {:.0f} | {:.2f}{} |\n", name, to_string(xs.shape()), by_hand, ratio,
             ratio <= limit ? "" : ", missed");
  return ratio <= limit;
}

}  // namespace

int main() {
  using namespace nn;
  set_num_threads(1);
  fmt::print("| layer | by hand, µs | vmap's time over that |\n|---|--:|--:|\n");
  const LSTM lstm(32, 64, {.batch_first = true});
  const std::array met{
      is_within_limit("Linear", Linear(64, 64), randn({128, 64})),
      is_within_limit("GeluLayer", GeluLayer(256, 256, {.normalize = true}), randn({128, 256})),
      is_within_limit("LayerNorm1D", LayerNorm1D(256), randn({128, 256})),
      is_within_limit("Embedding", Embedding(5000, 64), randint(5000, {64, 32})),
      is_within_limit("Conv2d and MaxPool2d", Sequential{Conv2d(16, 32, 3), relu, MaxPool2d(2)},
                      randn({32, 16, 16, 16})),
      is_within_limit(
          "LSTM", [&](const Tensor& x) { return lstm(x).output; }, randn({64, 20, 32}), true),
      is_within_limit("TransformerEncoderLayer",
                      TransformerEncoderLayer(64, 4, {.dim_feedforward = 256, .batch_first = true}),
                      randn({16, 80, 64}), true)};
  return std::ranges::count(met, false) == 0 ? 0 : 1;
}

// Examples that share a filter join the batch of images. Otherwise each is a group of channels.

#include <spool/tensor/backends/batcher/examples.hpp>

namespace spool::detail::batcher {
namespace {

Window grouped(const Examples& examples, Window window) {
  window.groups *= examples.level.size;
  return window;
}

/// `primitive(x, winners, window)` gives planes of the size that `side` names.
Tensor at_winners(const auto& primitive, const Tensor& x, const Tensor& winners,
                  const Window& window, Size Slide::* side) {
  const Examples examples(x, winners);
  if (examples.vary_in(winners))
    return examples.wrap_merged(primitive(examples.merged(x, 0), batch_in(winners)->inner, window),
                                0, x.size(0));
  const Tensor all = examples.of(x);
  return examples.one_by_one(
      x, {x.size(0), x.size(1), window.rows.*side, window.columns.*side},
      [&](Size example) { return primitive(p::selected(all, 0, example), winners, window); });
}

}  // namespace

ChannelMeans Batcher::channel_means(const Tensor& a, const Tensor& a_origin, const Tensor& b,
                                    const Tensor& b_origin) {
  const Examples examples(a, a_origin, b, b_origin);
  const auto [first, products] =
      p::channel_means(examples.merged(a, 1), examples.merged(a_origin, 0), examples.merged(b, 1),
                       examples.merged(b_origin, 0));
  return {examples.wrap_merged(first, 0, a.size(1)), examples.wrap_merged(products, 0, a.size(1))};
}

Tensor Batcher::convolve(const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const Window& window) {
  const Examples examples(x, weight, bias);
  if (examples.vary_in(weight)) {
    return examples.wrap_merged(
        p::convolve(examples.merged(x, 1), examples.merged(weight, 0),
                    bias.defined() ? examples.merged(bias, 0) : bias, grouped(examples, window)),
        1, weight.size(0));
  }
  if (examples.vary_in(bias))
    return p::added(p::convolve(x, weight, {}, window), reshaped(bias, {bias.size(0), 1, 1}));
  return examples.wrap_merged(p::convolve(examples.merged(x, 0), weight, bias, window), 0,
                              x.size(0));
}

Tensor Batcher::convolve_to_input(const Tensor& dy, const Tensor& weight, const Window& window) {
  const Examples examples(dy, weight);
  if (!examples.vary_in(weight))
    return examples.wrap_merged(p::convolve_to_input(examples.merged(dy, 0), weight, window), 0,
                                dy.size(0));
  return examples.wrap_merged(
      p::convolve_to_input(examples.merged(dy, 1), examples.merged(weight, 0),
                           grouped(examples, window)),
      1, weight.size(1) * window.groups);
}

Tensor Batcher::convolve_to_weight(const Tensor& dy, const Tensor& x, const Window& window) {
  const Examples examples(dy, x);
  return examples.wrap_merged(p::convolve_to_weight(examples.merged(dy, 1), examples.merged(x, 1),
                                                    grouped(examples, window)),
                              0, dy.size(1));
}

Maxima Batcher::window_maxima(const Tensor& x, const Window& window) {
  const Examples examples(x);
  const auto [values, winners] = p::window_maxima(examples.merged(x, 0), window);
  // Their layout is the real device's secret, so the winners are kept as they are, and show no
  // shape.
  auto kept = std::make_unique<Batch>(examples.level, winners);
  return {examples.wrap_merged(values, 0, x.size(0)),
          TensorAccess::make(make_array_over(std::move(kept), nullptr, {}, winners.dtype()))};
}

Tensor Batcher::read_winners(const Tensor& x, const Tensor& winners, const Window& window) {
  return at_winners(p::read_winners, x, winners, window, &Slide::output);
}

Tensor Batcher::add_to_winners(const Tensor& dy, const Tensor& winners, const Window& window) {
  return at_winners(p::add_to_winners, dy, winners, window, &Slide::input);
}

}  // namespace spool::detail::batcher

#include <cmath>

#include <spool/tensor/primitives/compositions/composing.hpp>

namespace spool::detail {

using namespace composing;

namespace {

/// Unfolds images into `[batch, channels, taps, positions]`: what each tap of each window reads.
class Patches {
 public:
  Patches(Backend& backend, const Window& window)
      : backend_(backend),
        rows_(window.rows),
        columns_(window.columns),
        area_(rows_.input * columns_.input) {
    const auto place = [&](const Term& row, const Term& column) {
      const auto is_in = [](const Term& at, const Slide& slide) {
        return (at >= 0) & (at < slide.input);
      };
      return where(is_in(row, rows_) & is_in(column, columns_), row * columns_.input + column,
                   area_);
    };
    const Tensor places =
        mapped(place, backend.reshaped(sources(rows_), {rows_.kernel, 1, rows_.output, 1}),
               backend.reshaped(sources(columns_), {columns_.kernel, 1, columns_.output}));
    places_ = backend.reshaped(places, {taps(), positions()});
  }

  Size taps() const { return rows_.kernel * columns_.kernel; }
  Size positions() const { return rows_.output * columns_.output; }

  Tensor unfold(const Tensor& x, double padding = 0) const {
    const Size batch = x.size(0), channels = x.size(1);
    const std::array parts{backend_.reshaped(x, {batch, channels, area_}),
                           backend_.filled({batch, channels, 1}, padding, x.dtype())};
    return backend_.take(backend_.joined(parts, 2, {batch, channels, area_ + 1}), 2, places_);
  }

  /// The transpose of `unfold`.
  Tensor fold(const Tensor& patches) const {
    const Size batch = patches.size(0), channels = patches.size(1);
    Tensor planes = backend_.filled({batch, channels, area_ + 1}, 0.0, patches.dtype());
    backend_.add_at(planes, 2, places_, patches);
    return backend_.reshaped(backend_.sliced(planes, {2, 0, area_}),
                             {batch, channels, rows_.input, columns_.input});
  }

  /// `[taps, positions]`.
  Tensor is_padding() const {
    return mapped_to(DType::boolean, [&](const Term& place) { return place == area_; }, places_);
  }

  Tensor as_images(const Tensor& x, Size batch, Size channels) const {
    return backend_.reshaped(x, {batch, channels, rows_.output, columns_.output});
  }

 private:
  /// `[kernel, output]`.
  Tensor sources(const Slide& slide) const {
    const auto source = [&](const Term& tap, const Term& position) {
      return position * slide.stride - slide.padding + tap * slide.dilation;
    };
    return mapped(source, backend_.reshaped(backend_.counted(slide.kernel), {slide.kernel, 1}),
                  backend_.counted(slide.output));
  }

  Backend& backend_;
  Slide rows_, columns_;
  Size area_;
  /// In a plane with one more element, for the padding.
  Tensor places_;
};

/// A convolution as products, `[groups, out, depth]` times `[batch, groups, depth, positions]`.
struct Lowering {
  Lowering(Backend& backend, const Window& window, Size batch, Size in_channels, Size out_channels)
      : patches(backend, window),
        leading{batch, window.groups},
        filters{window.groups, out_channels / window.groups,
                in_channels / window.groups * patches.taps()},
        inputs(with_matrix(leading, filters[2], patches.positions())),
        outputs(with_matrix(leading, filters[1], patches.positions())) {}

  Patches patches;
  Shape leading, filters, inputs, outputs;
};

}  // namespace

Tensor Backend::convolve(const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const Window& window) {
  const Lowering as(*this, window, x.size(0), x.size(1), weight.size(0));
  const Tensor product = batched_product(reshaped(weight, as.filters),
                                         reshaped(as.patches.unfold(x), as.inputs), as.leading);
  const Tensor y = as.patches.as_images(product, x.size(0), weight.size(0));
  return bias.defined() ? mapped(std::plus{}, y, reshaped(bias, {bias.size(0), 1, 1})) : y;
}

Tensor Backend::convolve_to_input(const Tensor& dy, const Tensor& weight, const Window& window) {
  const Size batch = dy.size(0), channels = weight.size(1) * window.groups;
  const Lowering as(*this, window, batch, channels, weight.size(0));
  const Tensor product = batched_product(transposed(reshaped(weight, as.filters), 1, 2),
                                         reshaped(dy, as.outputs), as.leading);
  return as.patches.fold(
      reshaped(product, {batch, channels, as.patches.taps(), as.patches.positions()}));
}

Tensor Backend::convolve_to_weight(const Tensor& dy, const Tensor& x, const Window& window) {
  const Lowering as(*this, window, x.size(0), x.size(1), dy.size(1));
  const Tensor of_each =
      batched_product(reshaped(dy, as.outputs),
                      transposed(reshaped(as.patches.unfold(x), as.inputs), 2, 3), as.leading);
  return reshaped(reduced(Reducer::sum, of_each, 0), {dy.size(1), x.size(1) / window.groups,
                                                      window.rows.kernel, window.columns.kernel});
}

Maxima Backend::window_maxima(const Tensor& x, const Window& window) {
  const Patches patches(*this, window);
  const Tensor values = patches.unfold(x, -HUGE_VAL), best = reduced(Reducer::maximum, values, 2);
  const auto wins = [](const Term& value, const Term& top, const Term& is_padding) {
    return where(is_padding, 0, (value == top) | isnan(value));
  };
  return {patches.as_images(best, x.size(0), x.size(1)),
          first_position(mapped_to(DType::boolean, wins, values, best, patches.is_padding()), 2,
                         Order::descending)};
}

Tensor Backend::read_winners(const Tensor& x, const Tensor& winners, const Window& window) {
  const Patches patches(*this, window);
  return patches.as_images(gather_elements(patches.unfold(x), 2, winners), x.size(0), x.size(1));
}

Tensor Backend::add_to_winners(const Tensor& dy, const Tensor& winners, const Window& window) {
  const Patches patches(*this, window);
  Tensor spread = filled(resized(winners.shape(), 2, patches.taps()), 0.0, dy.dtype());
  scatter_add_elements(spread, 2, winners, reshaped(dy, winners.shape()));
  return patches.fold(spread);
}

}  // namespace spool::detail

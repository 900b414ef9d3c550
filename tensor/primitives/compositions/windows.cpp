#include <cmath>

#include <spool/tensor/primitives/compositions/composing.hpp>

namespace spool::detail {

using namespace composing;

namespace {

Size taps_of(const Window& window) { return window.rows.kernel * window.columns.kernel; }
Size positions_of(const Window& window) { return window.rows.output * window.columns.output; }
Size area_of(const Window& window) { return window.rows.input * window.columns.input; }

/// `[taps, positions]`: what each tap reads in a plane with one more element, for the padding.
Tensor places_read(Backend& backend, const Window& window) {
  const Slide &rows = window.rows, &columns = window.columns;
  const auto sources = [&](const Slide& slide, const Shape& shape) {
    const auto source = [&](const Term& tap, const Term& position) {
      return position * slide.stride - slide.padding + tap * slide.dilation;
    };
    const Tensor taps = backend.reshaped(backend.counted(slide.kernel), {slide.kernel, 1});
    return backend.reshaped(mapped(source, taps, backend.counted(slide.output)), shape);
  };
  const auto place = [&](const Term& row, const Term& column) {
    const auto is_in = [](const Term& at, const Slide& slide) {
      return (at >= 0) & (at < slide.input);
    };
    return where(is_in(row, rows) & is_in(column, columns), row * columns.input + column,
                 area_of(window));
  };
  return backend.reshaped(mapped(place, sources(rows, {rows.kernel, 1, rows.output, 1}),
                                 sources(columns, {columns.kernel, 1, columns.output})),
                          {taps_of(window), positions_of(window)});
}

Shape images_shape(const Window& window, Size batch, Size channels) {
  return {batch, channels, window.rows.output, window.columns.output};
}

/// A convolution as one product for each group, of `[out, depth]` and `[depth, batch * positions]`.
/// Small images would each leave most of a GPU idle.
class Lowering {
 public:
  Lowering(Backend& backend, const Window& window) : backend_(backend), window_(window) {}

  Tensor filters(const Tensor& weight) const {
    return backend_.reshaped(weight, {window_.groups, weight.size(0) / window_.groups,
                                      weight.size(1) * taps_of(window_)});
  }
  Tensor patches(const Tensor& x) const { return side_by_side(backend_.unfolded(x, window_, 0)); }
  Tensor outputs(const Tensor& y) const {
    return side_by_side(backend_.reshaped(y, {y.size(0), y.size(1), 1, positions_of(window_)}));
  }
  Tensor product(const Tensor& a, const Tensor& b) const {
    return backend_.batched_product(a, b, {window_.groups});
  }

  /// Ranges of the batch whose patches are within the budget, or else single images.
  std::vector<Range> parts_of(Size batch, Size channels) const {
    constexpr Size patch_budget = Size{1} << 24;
    const Size per_image = std::max<Size>(channels * taps_of(window_) * positions_of(window_), 1);
    const Size count =
        std::max<Size>(batch - 1, 0) / std::max<Size>(patch_budget / per_image, 1) + 1;
    std::vector<Range> parts;
    parts.reserve(count);
    for (Size k = 0; k < count; ++k)
      parts.push_back({0, batch * k / count, batch * (k + 1) / count - batch * k / count});
    return parts;
  }

  Tensor joining_parts(const Tensor& batch, Size channels, const auto& of_part) const {
    std::vector<Tensor> results;
    for (const Range& images : parts_of(batch.size(0), channels))
      results.push_back(of_part(backend_.sliced(batch, images)));
    if (results.size() == 1) return results[0];
    return backend_.joined(results, 0, resized(results[0].shape(), 0, batch.size(0)));
  }

 private:
  /// Of `[batch, channels, taps, positions]`.
  Tensor side_by_side(const Tensor& all) const {
    return backend_.reshaped(
        backend_.permuted(all, {1, 2, 0, 3}),
        {window_.groups, all.size(1) / window_.groups * all.size(2), all.size(0) * all.size(3)});
  }

  Backend& backend_;
  const Window& window_;
};

}  // namespace

Tensor Backend::unfolded(const Tensor& x, const Window& window, double padding) {
  const Size batch = x.size(0), channels = x.size(1), area = area_of(window);
  const std::array parts{reshaped(x, {batch, channels, area}),
                         filled({batch, channels, 1}, padding, x.dtype())};
  return take(joined(parts, 2, {batch, channels, area + 1}), 2, places_read(*this, window));
}

Tensor Backend::folded(const Tensor& patches, const Window& window) {
  const Size batch = patches.size(0), channels = patches.size(1), area = area_of(window);
  Tensor planes = filled({batch, channels, area + 1}, 0.0, patches.dtype());
  add_at(planes, 2, places_read(*this, window), patches);
  return reshaped(sliced(planes, {2, 0, area}),
                  {batch, channels, window.rows.input, window.columns.input});
}

Tensor Backend::convolve(const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const Window& window) {
  const Lowering as(*this, window);
  return as.joining_parts(x, x.size(1), [&](const Tensor& images) {
    const Tensor product = as.product(as.filters(weight), as.patches(images));
    const Shape shape{weight.size(0), images.size(0), window.rows.output, window.columns.output};
    const Tensor y = transposed(reshaped(product, shape), 0, 1);
    return bias.defined() ? mapped(std::plus{}, y, reshaped(bias, {bias.size(0), 1, 1})) : y;
  });
}

Tensor Backend::convolve_to_input(const Tensor& dy, const Tensor& weight, const Window& window) {
  const Lowering as(*this, window);
  const Size channels = weight.size(1) * window.groups;
  return as.joining_parts(dy, channels, [&](const Tensor& part) {
    const Tensor product = as.product(transposed(as.filters(weight), 1, 2), as.outputs(part));
    const Shape shape{channels, taps_of(window), part.size(0), positions_of(window)};
    return folded(permuted(reshaped(product, shape), {2, 0, 1, 3}), window);
  });
}

Tensor Backend::convolve_to_weight(const Tensor& dy, const Tensor& x, const Window& window) {
  const Lowering as(*this, window);
  Tensor total;
  for (const Range& images : as.parts_of(x.size(0), x.size(1))) {
    const Tensor part =
        as.product(as.outputs(sliced(dy, images)), transposed(as.patches(sliced(x, images)), 1, 2));
    total = total.defined() ? mapped(std::plus{}, total, part) : part;
  }
  return reshaped(
      total, {dy.size(1), x.size(1) / window.groups, window.rows.kernel, window.columns.kernel});
}

Maxima Backend::window_maxima(const Tensor& x, const Window& window) {
  const Tensor values = unfolded(x, window, -HUGE_VAL), best = reduced(Reducer::maximum, values, 2);
  const Tensor plane = filled({1, 1, x.size(2), x.size(3)}, 1.0, x.dtype());
  // The last NaN wins, or else the first of the largest.
  const auto claim = [](const Term& value, const Term& top, const Term& is_inside,
                        const Term& tap) {
    return where(is_inside, where(isnan(value), tap + 1, value == top), 0);
  };
  const Tensor taps = reshaped(counted(taps_of(window)), {taps_of(window), 1});
  return {reshaped(best, images_shape(window, x.size(0), x.size(1))),
          first_position(mapped(claim, values, best, unfolded(plane, window, 0), taps), 2,
                         Order::descending)};
}

Tensor Backend::read_winners(const Tensor& x, const Tensor& winners, const Window& window) {
  return reshaped(gather_elements(unfolded(x, window, 0), 2, winners),
                  images_shape(window, x.size(0), x.size(1)));
}

Tensor Backend::add_to_winners(const Tensor& dy, const Tensor& winners, const Window& window) {
  const Tensor taps = reshaped(counted(taps_of(window)), {taps_of(window), 1});
  const auto share = [](const Term& d, const Term& has_won) { return where(has_won, d, 0); };
  return folded(mapped(share, reshaped(dy, winners.shape()),
                       mapped_to(DType::boolean, std::equal_to{}, winners, taps)),
                window);
}

}  // namespace spool::detail

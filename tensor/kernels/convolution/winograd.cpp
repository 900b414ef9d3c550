#include <atomic>

#include <spool/tensor/kernels/convolution/methods.hpp>
#include <spool/tensor/kernels/convolution/winograd_transforms.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/kernels/products/matmul.hpp>
#include <spool/tensor/kernels/products/packing.hpp>
#include <spool/tensor/kernels/products/rounding.hpp>
#include <spool/tensor/kernels/products/tiles.hpp>
#include <spool/tensor/kernels/simd/transpose.hpp>
#include <spool/tensor/layout/memory_order.hpp>

// The output is cut into tiles of 2 x 2. Transformed, a tile, its 4 x 4 inputs and a filter all
// have 16 points, and the convolution is one matrix product for each point: 16 multiplications
// where there were 36.
namespace spool::kernels {
namespace {

using transforms::on_square;
using transforms::V;

constexpr Size points = 16, taps = 9;

/// The distance between the points' matrices. The extra line spreads them over the cache's sets.
Size spacing_for(Size rows, Size columns) { return padded<float>(rows * columns) + 16; }

/// A matrix for each point.
class Planes {
 public:
  Planes(Size rows, Size columns)
      : columns_(columns), spacing_(spacing_for(rows, columns)), room_(points * spacing_) {}

  Size spacing() const { return spacing_; }
  float* row(Size index) const { return room_.data() + index * columns_; }
  template <class T>
  Matrix<T> at(Size point, Size rows) const {
    return {room_.data() + point * spacing_, rows, columns_, columns_};
  }

 private:
  Size columns_, spacing_;
  Scratch<float> room_;
};

/// The transforms subtract, which would turn an infinity into NaN. This notes any such result, so
/// that the plain sums can be taken instead.
class FiniteCheck {
 public:
  void see(V value) { zeros_ = fma(value, 0, zeros_); }
  bool passed() const { return !any(isnan(zeros_)); }

 private:
  V zeros_ = 0;
};

/// The tiles of a batch of outputs.
struct Tiling {
  template <class T>
  explicit Tiling(const Images<T>& outputs)
      : height(divide_up(outputs.height, 2)),
        width(divide_up(outputs.width, 2)),
        count(outputs.batch * height * width) {}

  Cursor at(Size tile) const { return {tile, height, width}; }

  Size height, width, count;
};

/// The channels at each place of a tile's square, which starts `margin` before the tile.
template <Size Side, class T>
std::array<T*, Side * Side> places_of(const Images<T>& images, const Cursor& tile,
                                      std::array<Size, 2> margin, T* outside) {
  std::array<T*, Side * Side> places;
  for (Size i = 0; i < Side * Side; ++i) {
    const Size row = 2 * tile.row - margin[0] + i / Side;
    const Size column = 2 * tile.column - margin[1] + i % Side;
    places[i] = images.has(row, column) ? images.at(tile.image, row, column) : outside;
  }
  return places;
}

/// Transforms the squares of the tiles from `tile` on, into the rows [begin, end) of `planes`.
template <Size Side, auto Transform>
[[gnu::flatten]] void transform_tiles(const Images<const float> images, Cursor tile,
                                      std::array<Size, 2> margin, const Planes& planes, Size begin,
                                      Size end) {
  const detail::pool::Vector<float> zeros(images.channels);
  const Size spacing = planes.spacing();
  for (Size index = begin; index < end; ++index, tile.advance()) {
    const auto places = places_of<Side>(images, tile, margin, zeros.data());
    for_each_group(images.channels, V::width, [&, row = planes.row(index)](Size c) {
      on_square(
          Transform, [&](Size i) { return V::load(places[i] + c); },
          [&](Size point, V value) { value.store(row + point * spacing + c); });
    });
  }
}

/// The reverse, for outputs. Returns whether all were finite.
[[gnu::flatten]] bool write_tiles(const Planes& planes, Size count, const float* starts,
                                  const Images<float> outputs, Cursor tile) {
  const Scratch<float> overhang(outputs.channels);
  const Size spacing = planes.spacing();
  FiniteCheck check;
  for (Size index = 0; index < count; ++index, tile.advance()) {
    const auto places = places_of<2>(outputs, tile, {}, overhang.data());
    for_each_group(outputs.channels, V::width, [&, row = planes.row(index)](Size c) {
      const V start = starts == nullptr ? V(0) : V::load(starts + c);
      on_square(
          transforms::output, [&](Size point) { return V::load(row + point * spacing + c); },
          [&](Size i, V value) {
            check.see(value);
            (value + start).store(places[i] + c);
          });
    });
  }
  return check.passed();
}

/// A contiguous weight, as the filters from `in` channels to `out`. The gradient in the input is a
/// convolution too, whose filters are reversed and lead the other way.
struct Filters {
  Filters(const Tensor& weight, bool reversed, Size tiles)
      : data(elements<float>(weight)),
        in(weight.size(reversed ? 0 : 1)),
        out(weight.size(reversed ? 1 : 0)),
        spacing(spacing_for(in, padded<float>(out))),
        is_reversed(reversed),
        rounding(tiles, in, out) {}

  /// Writes each point's panel of the outputs from `first`.
  [[gnu::flatten]] void transform_panel(Size first, float* panels) const {
    const Size count = std::min(panel_width<float>, out - first), width = padded<float>(count);
    // Neighbours in memory are transposed together.
    const Size step = is_reversed ? 1 : 16;
    detail::pool::Vector<float> by_tap(step * taps * width);
    for (Size begin = 0; begin < in; begin += step) {
      const Size inputs = std::min(step, in - begin);
      transpose<float>({data + (is_reversed ? begin * out + first : first * in + begin) * taps,
                        count, inputs * taps, is_reversed ? taps : in * taps},
                       by_tap.data(), width);
      for (Size i = 0; i < inputs; ++i) {
        for (Size c = 0; c < width; c += V::width) {
          const float* from = by_tap.data() + (i * taps + (is_reversed ? taps - 1 : 0)) * width + c;
          float* to = panels + first * in + (begin + i) * width + c;
          on_square(
              transforms::filter,
              [&](Size tap) { return V::load(from + tap * (is_reversed ? -width : width)); },
              [&, apart = spacing](Size point, V value) { value.store(to + point * apart); });
        }
      }
    }
    for (Size point = 0; point < points; ++point)
      rounding.prepare(panels + point * spacing + first * in, in, count);
  }

  void transform(float* panels) const {
    constexpr Size width = panel_width<float>;
    parallel_for(divide_up(out, width), points * in * width, [&](Size begin, Size end) {
      for (Size panel = begin; panel < end; ++panel) transform_panel(panel * width, panels);
    });
  }

  const float* data;
  Size in, out, spacing;
  bool is_reversed;
  Rounding<float> rounding;
};

/// Returns whether all of `result` is finite.
bool convolve_into(const Tensor& result, const Tensor& x, const Tensor& weight, bool reversed,
                   const float* starts, std::array<Size, 2> padding) {
  const Tensor input = channels_last(x), contiguous = packed(weight);
  const Images<const float> images(input);
  const Images<float> outputs(result);
  const Tiling tiles(outputs);
  const Filters filters(contiguous, reversed, tiles.count);
  const Size in = filters.in, out = filters.out;
  const Packed panels(array_of(contiguous).owner(),
                      {reversed ? PackingKey::Form::winograd_reversed : PackingKey::Form::winograd,
                       elements<std::byte>(contiguous),
                       {in, out},
                       bool(filters.rounding)},
                      points * filters.spacing * Size{sizeof(float)},
                      Packed::Otherwise::pack_for_now,
                      [&](std::byte* room) { filters.transform(reinterpret_cast<float*>(room)); });
  std::atomic<bool> is_finite = true;
  parallel_for(tiles.count, in * out, [&](Size begin, Size end) {
    // Few tiles keep their planes in the cache; many repay reading large filters.
    const Size step = even_part(end - begin, std::clamp<Size>(in * out / 1024, 36, 144));
    const Planes inputs(step, in), products(step, out);
    for (Size first = begin; first < end; first += step) {
      const Size count = std::min(step, end - first);
      transform_tiles<4, transforms::input>(images, tiles.at(first), padding, inputs, 0, count);
      for (Size point = 0; point < points; ++point) {
        filters.rounding.multiply(inputs.at<const float>(point, count),
                                  panels.data<float>() + point * filters.spacing,
                                  products.at<float>(point, count));
      }
      if (!write_tiles(products, count, starts, outputs, tiles.at(first))) is_finite = false;
    }
  });
  return is_finite;
}

Tensor forward(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window) {
  const Tensor result = uninitialized_channels_last(
      {x.size(0), weight.size(0), window.rows.output, window.columns.output}, DType::f32);
  const Tensor starts = bias.defined() ? packed(bias) : Tensor();
  return convolve_into(result, x, weight, false, bias.defined() ? elements<float>(starts) : nullptr,
                       {window.rows.padding, window.columns.padding})
             ? result
             : interleaved.forward(x, weight, bias, window);
}

Tensor to_input(const Tensor& dy, const Tensor& weight, const Window& window) {
  const Tensor result = uninitialized_channels_last(
      {dy.size(0), weight.size(1), window.rows.input, window.columns.input}, DType::f32);
  return convolve_into(result, dy, weight, true, nullptr,
                       {2 - window.rows.padding, 2 - window.columns.padding})
             ? result
             : interleaved.to_input(dy, weight, window);
}

/// Writes the filters of the outputs [begin, end) from their points. Returns whether all are
/// finite.
[[gnu::flatten]] bool write_filters(const Planes& sums, Size in, Size begin, Size end,
                                    float* weight) {
  const Scratch<float> by_tap(taps * in);
  const Size spacing = sums.spacing();
  FiniteCheck check;
  for (Size output = begin; output < end; ++output) {
    for_each_group(in, V::width, [&, row = sums.row(output), to = by_tap.data()](Size c) {
      on_square(
          transforms::filter_gradient,
          [&](Size point) { return V::load(row + point * spacing + c); },
          [&](Size tap, V value) {
            check.see(value);
            value.store(to + tap * in + c);
          });
    });
    transpose<float>({by_tap.data(), taps, in, in}, weight + output * in * taps, taps);
  }
  return check.passed();
}

Tensor to_weight(const Tensor& dy, const Tensor& x, const Window& window) {
  const Size in = x.size(1), out = dy.size(1);
  const Tensor input = channels_last(x), upstream = channels_last(dy);
  const Images<const float> images(input), outputs(upstream);
  const Tiling tiles(outputs);
  const Size step = even_part(tiles.count, std::clamp<Size>(in * out / 128, 64, block_depth));
  const Rounding<float> rounding(out, tiles.count, in);
  const Planes inputs(step, in), gradients(step, out), sums(out, in);
  for (Size first = 0; first < tiles.count; first += step) {
    const Size count = std::min(step, tiles.count - first);
    parallel_for(count, points * (in + out), [&](Size begin, Size end) {
      const Cursor tile = tiles.at(first + begin);
      transform_tiles<4, transforms::input>(
          images, tile, {window.rows.padding, window.columns.padding}, inputs, begin, end);
      transform_tiles<2, transforms::output_gradient>(outputs, tile, {}, gradients, begin, end);
    });
    parallel_for(points, count * in * out / 16, [&](Size begin, Size end) {
      for (Size point = begin; point < end; ++point) {
        const Product<float> product{gradients.at<const float>(point, count).transposed(),
                                     inputs.at<const float>(point, count),
                                     sums.at<float>(point, out)};
        multiply(first == 0 ? product : product.accumulating(), rounding);
      }
    });
  }
  const Tensor result = uninitialized({out, in, 3, 3}, DType::f32);
  std::atomic<bool> is_finite = true;
  parallel_for(out, points * in, [&](Size begin, Size end) {
    if (!write_filters(sums, in, begin, end, writable<float>(result))) is_finite = false;
  });
  return is_finite ? result : interleaved.to_weight(dy, x, window);
}

}  // namespace

constexpr Method winograd{forward, to_input, to_weight};

}  // namespace spool::kernels

#include <spool/tensor/kernels/convolution/methods.hpp>
#include <spool/tensor/kernels/pointwise/map.hpp>
#include <spool/tensor/kernels/reductions/reduce.hpp>
#include <spool/tensor/layout/memory_order.hpp>

namespace spool::kernels {
namespace {

enum class Direction : std::uint8_t { to_output, to_input };

/// For each position on one axis of a result, the taps that reach it and where they read.
class Reads {
 public:
  /// As offsets, in elements.
  struct Read {
    Size tap, source;
  };

  Reads(const Slide& slide, Direction direction, Size tap_stride, Size source_stride) {
    const bool is_forward = direction == Direction::to_output;
    for (Size position = 0; position < (is_forward ? slide.output : slide.input); ++position) {
      for (Size tap = 0; tap < slide.kernel; ++tap) {
        const Size distance = position - slide.source(0, tap);
        const Size source = is_forward                     ? slide.source(position, tap)
                            : distance % slide.stride == 0 ? distance / slide.stride
                                                           : -1;
        if (source >= 0 && source < (is_forward ? slide.input : slide.output))
          reads_.push_back({tap * tap_stride, source * source_stride});
      }
      ends_.push_back(std::ssize(reads_));
    }
  }

  std::span<const Read> operator[](Size position) const {
    return {reads_.data() + ends_[position], reads_.data() + ends_[position + 1]};
  }

 private:
  detail::pool::Vector<Read> reads_;
  detail::pool::Vector<Size> ends_{0};
};

/// The reads of a window, in channels-last images and in filters that are `[taps, channels]`.
struct Stencil {
  template <class T>
  Stencil(const Window& window, Direction direction, const Images<const T>& source)
      : rows(window.rows, direction, window.columns.kernel * source.channels,
             source.width * source.channels),
        columns(window.columns, direction, source.channels, source.channels) {}

  /// Calls `body(offset in the filters, offset in the image)`.
  void for_each_tap(Size row, Size column, const auto& body) const {
    const auto across = columns[column];
    for (const Reads::Read down : rows[row]) {
      for (const Reads::Read along : across) body(down.tap + along.tap, down.source + along.source);
    }
  }

  Reads rows, columns;
};

/// `Vectors` vectors of the channels at one position. All pointers are at the first of them.
template <Size Vectors, class T>
void filter_channels(const Stencil& stencil, Size row, Size column, const T* image,
                     const T* filters, const T* starts, T* out) {
  using V = Lanes<T>;
  std::array<V, Vectors> sums;
  for (Size k = 0; k < Vectors; ++k) sums[k] = V::load(starts + k * V::width);
  stencil.for_each_tap(row, column, [&](Size tap, Size source) {
    for (Size k = 0; k < Vectors; ++k) {
      sums[k] = fma(V::load(filters + tap + k * V::width), V::load(image + source + k * V::width),
                    sums[k]);
    }
  });
  for (Size k = 0; k < Vectors; ++k) sums[k].store(out + k * V::width);
}

template <class T>
[[gnu::flatten]] void filter_row(const Stencil& stencil, Size row, const T* image, const T* filters,
                                 const T* starts, Size width, Size channels, T* out) {
  constexpr Size lanes = Lanes<T>::width;
  for (Size column = 0; column < width; ++column, out += channels) {
    Size c = 0;
    for (; c + 4 * lanes <= channels; c += 4 * lanes)
      filter_channels<4>(stencil, row, column, image + c, filters + c, starts + c, out + c);
    for (; c < channels; c += lanes) {
      c = std::min(c, channels - lanes);
      filter_channels<1>(stencil, row, column, image + c, filters + c, starts + c, out + c);
    }
  }
}

Tensor filtered(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window,
                Direction direction) {
  const auto side = direction == Direction::to_output ? &Slide::output : &Slide::input;
  const Size channels = x.size(1), taps = window.rows.kernel * window.columns.kernel;
  const Tensor input = channels_last(x), filters = packed(permuted(weight, {1, 2, 3, 0}));
  const Tensor starts = uninitialized({channels}, x.dtype());
  bias.defined() ? copy_into(starts, bias) : fill(starts, 0);
  Tensor result = uninitialized_channels_last(
      {x.size(0), channels, window.rows.*side, window.columns.*side}, x.dtype());
  with_float(x.dtype(), [&]<class T>(T) {
    const Images<const T> from(input);
    const Images<T> to(result);
    const Stencil stencil(window, direction, from);
    parallel_for(to.batch * to.height, to.width * channels * taps / 4, [&](Size begin, Size end) {
      for (Size line = begin; line < end; ++line) {
        const Size image = line / to.height, row = line % to.height;
        filter_row(stencil, row, from.at(image, 0, 0), elements<T>(filters), elements<T>(starts),
                   to.width, channels, to.at(image, row, 0));
      }
    });
  });
  return result;
}

/// Adds one row's share of the gradient to `sums`, which are `[taps, channels]`.
template <class T>
[[gnu::flatten]] void correlate_row(const Stencil& stencil, Size row, const T* image, const T* dy,
                                    Size width, Size channels, T* sums) {
  for (Size column = 0; column < width; ++column, dy += channels) {
    stencil.for_each_tap(row, column, [&](Size tap, Size source) {
      map_row([](auto a, auto b, auto sum) { return fma(a, b, sum); }, channels,
              std::array{sums + tap}, dy, image + source, sums + tap);
    });
  }
}

Tensor to_weight(const Tensor& dy, const Tensor& x, const Window& window) {
  const Size channels = x.size(1), size = window.rows.kernel * window.columns.kernel * channels;
  const Tensor input = channels_last(x), upstream = channels_last(dy);
  const Size lines = dy.size(0) * dy.size(2), parts = part_count(lines, dy.size(3) * size / 4);
  const Tensor sums = uninitialized({parts, size}, x.dtype());
  fill(sums, 0);
  with_float(x.dtype(), [&]<class T>(T) {
    const Images<const T> images(input), outputs(upstream);
    const Stencil stencil(window, Direction::to_output, images);
    run_parts(parts, [&](Size part) {
      // Summing each row apart keeps the rounding error down.
      const Scratch<T> of_row(size);
      T* total = writable<T>(sums) + part * size;
      for (Size line = lines * part / parts; line < lines * (part + 1) / parts; ++line) {
        const Size image = line / outputs.height, row = line % outputs.height;
        std::fill_n(of_row.data(), size, T{0});
        correlate_row(stencil, row, images.at(image, 0, 0), outputs.at(image, row, 0),
                      outputs.width, channels, of_row.data());
        map_row(std::plus{}, size, std::array{total}, total, of_row.data());
      }
    });
  });
  const Shape by_tap{1, window.rows.kernel, window.columns.kernel, channels};
  return packed(permuted(reshaped(summed_to(sums, {size}), by_tap), {3, 0, 1, 2}));
}

}  // namespace

constexpr Method depthwise{
    [](const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window) {
      return filtered(x, weight, bias, window, Direction::to_output);
    },
    [](const Tensor& dy, const Tensor& weight, const Window& window) {
      return filtered(dy, weight, {}, window, Direction::to_input);
    },
    to_weight};

}  // namespace spool::kernels

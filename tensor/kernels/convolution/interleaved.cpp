#include <cstring>

#include <spool/tensor/kernels/convolution/methods.hpp>
#include <spool/tensor/kernels/pointwise/map.hpp>
#include <spool/tensor/kernels/products/matmul.hpp>
#include <spool/tensor/kernels/products/packing.hpp>
#include <spool/tensor/kernels/products/panels.hpp>
#include <spool/tensor/kernels/products/rounding.hpp>
#include <spool/tensor/kernels/reductions/reduce.hpp>
#include <spool/tensor/kernels/simd/short_rows.hpp>
#include <spool/tensor/layout/memory_order.hpp>

namespace spool::kernels {
namespace {

/// A convolution as products of `[positions, taps * in]` patches with `[taps * in, out]` filters,
/// one for each group. A row of a window is one run of memory, so patches are quick to copy.
struct Lowering {
  Lowering(const Window& its_window, Size in_channels, Size out_channels)
      : window(its_window),
        in(in_channels / window.groups),
        out(out_channels / window.groups),
        depth(window.rows.kernel * window.columns.kernel * in) {}

  /// Whether the image is its own matrix of patches.
  bool is_pointwise() const {
    const auto is_identity = [](const Slide& slide) {
      return slide.kernel == 1 && slide.stride == 1 && slide.padding == 0;
    };
    return is_identity(window.rows) && is_identity(window.columns);
  }

  Size cost_per_position() const { return window.groups * depth * (out / 16 + 1); }

  /// Calls `body(group, first position, count, room for their patches)` over [begin, end).
  template <class T>
  void for_each_strip(Size begin, Size end, Size fewest, const auto& body) const {
    constexpr Size patch_budget = Size{1} << 15;
    const Size step = even_part(end - begin, std::max(patch_budget / (depth + out), fewest));
    const Scratch<T> patches(is_pointwise() ? 1 : step * depth);
    for (Size first = begin; first < end; first += step) {
      for (Size group = 0; group < window.groups; ++group)
        body(group, first, std::min(step, end - first), patches.data());
    }
  }

  /// Calls `visit(run in the image or null for padding, its offset in the patches, its length)`.
  /// A short length inside the image is a constant.
  template <class T>
  [[gnu::flatten]] void for_each_run(const Images<T> images, Size group, Size first, Size count,
                                     const auto& visit) const {
    const Slide rows = window.rows, columns = window.columns;
    const Size channels = in, patch = depth, line = columns.kernel * channels;
    // Between these columns of the output, a row of the window is one run.
    const bool joins_taps = columns.dilation == 1 && window.groups == 1;
    const Size left = columns.inside(0).first;
    const Size right = joins_taps ? columns.inside(columns.kernel - 1).second : 0;
    const auto along = [&](T* row, Size begin, Size end, Size offset) {
      const auto tap_by_tap = [&](Size position) {
        for (Size j = 0; j < columns.kernel; ++j) {
          const Size column = columns.source(position, j);
          visit(column >= 0 && column < images.width ? row + column * images.channels : nullptr,
                offset + j * channels, channels);
        }
      };
      for (; begin < end && begin < left; ++begin, offset += patch) tap_by_tap(begin);
      const auto whole_lines = [&](auto length) {
        for (const Size stop = std::min(end, right); begin < stop; ++begin, offset += patch)
          visit(row + columns.source(begin, 0) * channels, offset, length);
      };
      line < short_row ? with_constant_below<short_row>(line, whole_lines) : whole_lines(line);
      for (; begin < end; ++begin, offset += patch) tap_by_tap(begin);
    };
    for (Size done = 0; done < count;) {
      const Cursor at(first + done, rows.output, columns.output);
      const Size span = std::min(count - done, columns.output - at.column);
      for (Size i = 0; i < rows.kernel; ++i) {
        const Size row = rows.source(at.row, i), offset = done * patch + i * line;
        if (images.has(row, 0)) {
          along(images.at(at.image, row, 0) + group * channels, at.column, at.column + span,
                offset);
        } else {
          for (Size k = 0; k < span; ++k) visit(static_cast<T*>(nullptr), offset + k * patch, line);
        }
      }
      done += span;
    }
  }

  /// One group's channels, at some positions.
  template <class T>
  Matrix<T> rows_of(const Images<T>& images, Size group, Size first, Size count) const {
    const Size width = images.channels / window.groups;
    return {images.data + first * images.channels + group * width, count, width, images.channels};
  }

  template <class T>
  Matrix<const T> unfold(const Images<const T>& images, Size group, Size first, Size count,
                         T* patches) const {
    if (is_pointwise()) return rows_of(images, group, first, count);
    for_each_run(images, group, first, count, [patches](const T* run, Size offset, auto length) {
      const std::array to{patches + offset};
      if constexpr (!std::integral<decltype(length)>) {
        std::memcpy(to[0], run, length * sizeof(T));
      } else if (run == nullptr) {
        map_row([] { return Lanes<T>(0); }, length, to);
      } else {
        map_row(std::identity{}, length, to, run);
      }
    });
    return {patches, count, depth, depth};
  }

  /// Each group's filters, as a matrix that is `[out, taps * in]` or its transpose.
  template <class T>
  void pack_filters(const Tensor& weight, bool transposed, Rounding<T> rounding, Size group_size,
                    T* panels) const {
    const Tensor by_tap = packed(permuted(weight, {0, 2, 3, 1}));
    for (Size group = 0; group < window.groups; ++group) {
      const Matrix<const T> filters{elements<T>(by_tap) + group * out * depth, out, depth, depth};
      rounding.pack(transposed ? filters.transposed() : filters, panels + group * group_size);
    }
  }

  Window window;
  /// The channels of one group.
  Size in, out;
  Size depth;
};

/// With fewer positions at a time, a product would wait for its filters or its sums to load.
constexpr Size rows_per_product = 96, depth_per_product = 256;

template <class T>
Tensor forward(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window) {
  const Lowering lowering(window, x.size(1), weight.size(0));
  const Size out = lowering.out, group_size = lowering.depth * padded<T>(out);
  const Tensor filters = packed(weight), input = channels_last(x);
  const Tensor starts = bias.defined() ? packed(bias) : Tensor();
  const Rounding<T> rounding(x.size(0) * window.rows.output * window.columns.output, lowering.depth,
                             out);
  const Packed panels(array_of(filters).owner(),
                      {PackingKey::Form::filters,
                       elements<std::byte>(filters),
                       {window.groups, out, lowering.in, lowering.depth},
                       bool(rounding)},
                      window.groups * group_size * sizeof(T), Packed::Otherwise::pack_for_now,
                      [&](std::byte* room) {
                        lowering.pack_filters(filters, true, rounding, group_size,
                                              reinterpret_cast<T*>(room));
                      });
  Tensor result = uninitialized_channels_last(
      {x.size(0), weight.size(0), window.rows.output, window.columns.output}, x.dtype());
  const Images<const T> images(input);
  const Images<T> outputs(result);
  const auto convolve_strip = [&](Size group, Size first, Size count, T* patches) {
    Matrix<const T> start{.column_stride = 0};
    if (starts.defined()) start = {elements<T>(starts) + group * out, count, out, 0, 1};
    rounding.multiply(lowering.unfold(images, group, first, count, patches),
                      panels.data<T>() + group * group_size,
                      lowering.rows_of(outputs, group, first, count), start);
  };
  parallel_for(outputs.positions(), lowering.cost_per_position(), [&](Size begin, Size end) {
    lowering.for_each_strip<T>(begin, end, rows_per_product, convolve_strip);
  });
  return result;
}

template <class T>
Tensor to_input(const Tensor& dy, const Tensor& weight, const Window& window) {
  const Size channels = weight.size(1) * window.groups;
  const Lowering lowering(window, channels, weight.size(0));
  const Size depth = lowering.depth, group_size = lowering.out * padded<T>(depth);
  const Scratch<T> panels(window.groups * group_size);
  const Rounding<T> rounding(dy.size(0) * dy.size(2) * dy.size(3), lowering.out, depth);
  lowering.pack_filters(weight, false, rounding, group_size, panels.data());
  const Tensor upstream = channels_last(dy);
  Tensor result = uninitialized_channels_last(
      {dy.size(0), channels, window.rows.input, window.columns.input}, dy.dtype());
  const Images<const T> outputs(upstream);
  const Images<T> images(result);
  const auto spread_strip = [&](Size group, Size first, Size count, T* patches) {
    const Matrix<const T> rows = lowering.rows_of(outputs, group, first, count);
    const T* filters = panels.data() + group * group_size;
    if (lowering.is_pointwise())
      return rounding.multiply(rows, filters, lowering.rows_of(images, group, first, count));
    rounding.multiply(rows, filters, {patches, count, depth, depth});
    lowering.for_each_run(images, group, first, count, [patches](T* run, Size offset, Size length) {
      if (run != nullptr) map_row(std::plus{}, length, std::array{run}, run, patches + offset);
    });
  };
  if (lowering.is_pointwise()) {
    parallel_for(outputs.positions(), lowering.cost_per_position(), [&](Size begin, Size end) {
      lowering.for_each_strip<T>(begin, end, rows_per_product, spread_strip);
    });
    return result;
  }
  // Windows overlap, so a thread takes whole images, and as many at once as fill a product.
  const Size area = outputs.height * outputs.width, step = divide_up(rows_per_product, area);
  parallel_for(images.batch, area * lowering.cost_per_position(), [&](Size begin, Size end) {
    for (Size first = begin; first < end; first += step) {
      const Size last = std::min(first + step, end);
      std::fill(images.at(first, 0, 0), images.at(last, 0, 0), T{0});
      lowering.for_each_strip<T>(first * area, last * area, rows_per_product, spread_strip);
    }
  });
  return result;
}

template <class T>
Tensor to_weight(const Tensor& dy, const Tensor& x, const Window& window) {
  const Lowering lowering(window, x.size(1), dy.size(1));
  const Size depth = lowering.depth, out = lowering.out, groups = window.groups;
  const Tensor input = channels_last(x), upstream = channels_last(dy);
  const Images<const T> images(input), outputs(upstream);
  // Each thread sums its own positions.
  const Size positions = outputs.positions();
  const Size parts = part_count(divide_up(positions, depth_per_product),
                                depth_per_product * lowering.cost_per_position());
  const Rounding<T> rounding(depth, positions, out);
  const Tensor sums = uninitialized({parts, groups, depth, out}, x.dtype());
  run_parts(parts, [&](Size part) {
    const Size begin = positions * part / parts, end = positions * (part + 1) / parts;
    const auto add_strip = [&](Size group, Size first, Size count, T* patches) {
      const Product<T> product{
          lowering.unfold(images, group, first, count, patches).transposed(),
          lowering.rows_of(outputs, group, first, count),
          {writable<T>(sums) + (part * groups + group) * depth * out, depth, out, out}};
      multiply(first == begin ? product : product.accumulating(), rounding);
    };
    lowering.for_each_strip<T>(begin, end, depth_per_product, add_strip);
  });
  const Tensor by_tap =
      reshaped(packed(transposed(summed_to(sums, {groups, depth, out}))),
               {dy.size(1), window.rows.kernel, window.columns.kernel, lowering.in});
  return packed(permuted(by_tap, {0, 3, 1, 2}));
}

}  // namespace

constexpr Method interleaved{
    [](const Tensor& x, const auto&... rest) {
      return with_float(x.dtype(), [&]<class T>(T) { return forward<T>(x, rest...); });
    },
    [](const Tensor& dy, const auto&... rest) {
      return with_float(dy.dtype(), [&]<class T>(T) { return to_input<T>(dy, rest...); });
    },
    [](const Tensor& dy, const auto&... rest) {
      return with_float(dy.dtype(), [&]<class T>(T) { return to_weight<T>(dy, rest...); });
    }};

}  // namespace spool::kernels

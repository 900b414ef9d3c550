#include <algorithm>

#include <spool/tensor/kernels/copy.hpp>
#include <spool/tensor/kernels/map.hpp>
#include <spool/tensor/kernels/matmul.hpp>
#include <spool/tensor/kernels/reduce.hpp>
#include <spool/tensor/kernels/views.hpp>
#include <spool/tensor/kernels/windows.hpp>

namespace spool::kernels {
namespace {

/// Each thread unfolds at most this many elements at once, or else one row of the output.
constexpr Size patch_budget = Size{1} << 16;

/// Some rows of the output, for one group of one image. Their patches are unfolded into a
/// `[group's channels * kernel area, positions]` matrix, so that convolving is one product.
struct Strip {
  Size group;
  Size first_row;
  Size rows;
  Size positions;
  Size input_offset;
  Size output_offset;
};

class Lowering {
 public:
  Lowering(const Window& window, Size batch, Size in_channels, Size out_channels)
      : window_(window),
        batch_(batch),
        in_(in_channels / window.groups),
        out_(out_channels / window.groups) {}

  Size depth() const { return in_ * window_.rows.kernel * window_.columns.kernel; }
  Size planes() const { return batch_ * window_.groups; }
  Size cost_per_plane() const { return depth() * output_area() * (out_ / 16 + 1); }

  /// Calls `body(strip, patches)` for the groups of images numbered [begin, end).
  template <class T>
  void for_each_strip(Size begin, Size end, const auto& body) const {
    const Size height = window_.rows.output, width = window_.columns.output;
    const Size step =
        std::min(std::max<Size>(patch_budget / std::max<Size>(depth() * width, 1), 1), height);
    const Scratch<T> patches(Shape{depth(), step, width}.numel());
    for (Size plane = begin; plane < end; ++plane) {
      for (Size row = 0; row < height; row += step) {
        const Size rows = std::min(step, height - row);
        body(Strip{plane % window_.groups, row, rows, rows * width, plane * in_ * input_area(),
                   plane * out_ * output_area() + row * width},
             patches.data());
      }
    }
  }

  template <class T>
  Matrix<T> weights(T* data, const Strip& strip) const {
    return {data + strip.group * out_ * depth(), out_, depth(), depth()};
  }
  template <class T>
  Matrix<T> outputs(T* data, const Strip& strip) const {
    return {data + strip.output_offset, out_, strip.positions, output_area()};
  }
  template <class T>
  Matrix<T> unfolded(T* patches, const Strip& strip) const {
    return {patches, depth(), strip.positions, strip.positions};
  }

  template <class T>
  void unfold(const T* x, const Strip& strip, T* patches) const {
    std::fill_n(patches, depth() * strip.positions, T{0});
    for_each_run(strip, [=, stride = window_.columns.stride](Size image, Size patch, Size count) {
      if (stride == 1)
        return map_row([](auto value) { return value; }, count, std::array{patches + patch},
                       x + image);
      for (Size i = 0; i < count; ++i) patches[patch + i] = x[image + i * stride];
    });
  }

  template <class T>
  void fold(const T* patches, const Strip& strip, T* x) const {
    for_each_run(strip, [=, stride = window_.columns.stride](Size image, Size patch, Size count) {
      if (stride == 1)
        return map_row(std::plus{}, count, std::array{x + image}, x + image, patches + patch);
      for (Size i = 0; i < count; ++i) x[image + i * stride] += patches[patch + i];
    });
  }

 private:
  Size input_area() const { return window_.rows.input * window_.columns.input; }
  Size output_area() const { return window_.rows.output * window_.columns.output; }

  /// Calls `visit(offset in the input, offset in the patches, count)` on all that is not padding.
  [[gnu::flatten]] void for_each_run(const Strip& strip, const auto visit) const {
    const Slide rows = window_.rows, columns = window_.columns;
    const Size taps = rows.kernel * columns.kernel;
    for (Size tap = 0; tap < taps; ++tap) {
      const Size row_tap = tap / columns.kernel, column_tap = tap % columns.kernel;
      const auto [left, right] = columns.inside(column_tap);
      const Size top = std::max(rows.inside(row_tap).first, strip.first_row);
      const Size bottom = std::min(rows.inside(row_tap).second, strip.first_row + strip.rows);
      for (Size channel = 0; channel < in_ && left < right; ++channel) {
        Size image = strip.input_offset + channel * input_area() +
                     rows.source(top, row_tap) * columns.input + columns.source(left, column_tap);
        Size patch = (channel * taps + tap) * strip.positions +
                     (top - strip.first_row) * columns.output + left;
        for (Size row = top; row < bottom; ++row) {
          visit(image, patch, right - left);
          image += rows.stride * columns.input;
          patch += columns.output;
        }
      }
    }
  }

  Window window_;
  Size batch_;
  Size in_;
  Size out_;
};

}  // namespace

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window) {
  const Lowering lowering(window, x.size(0), x.size(1), weight.size(0));
  Tensor result = uninitialized(
      {x.size(0), weight.size(0), window.rows.output, window.columns.output}, x.dtype());
  if (result.numel() == 0) return result;
  const Tensor images = packed(x), filters = packed(weight);
  const Tensor starts = bias.defined() ? packed(bias) : Tensor();
  with_float(x.dtype(), [&]<class T>(T) {
    parallel_for(lowering.planes(), lowering.cost_per_plane(), [&](Size begin, Size end) {
      lowering.for_each_strip<T>(begin, end, [&](const Strip& strip, T* patches) {
        lowering.unfold(elements<T>(images), strip, patches);
        const Product<T> product{lowering.weights(elements<T>(filters), strip),
                                 lowering.unfolded<const T>(patches, strip),
                                 lowering.outputs(writable<T>(result), strip)};
        if (!starts.defined()) return multiply(product);
        const Matrix<T>& out = product.result;
        for (Size channel = 0; channel < out.rows; ++channel) {
          std::fill_n(out.at(channel, 0), out.columns,
                      T{elements<T>(starts)[strip.group * out.rows + channel]});
        }
        multiply(product.accumulating());
      });
    });
  });
  return result;
}

Tensor convolve_to_input(const Tensor& dy, const Tensor& weight, const Window& window) {
  const Size channels = weight.size(1) * window.groups;
  const Lowering lowering(window, dy.size(0), channels, weight.size(0));
  Tensor result =
      uninitialized({dy.size(0), channels, window.rows.input, window.columns.input}, dy.dtype());
  fill(result, 0);
  if (result.numel() == 0 || dy.numel() == 0) return result;
  const Tensor outputs = packed(dy), filters = packed(weight);
  with_float(dy.dtype(), [&]<class T>(T) {
    parallel_for(lowering.planes(), lowering.cost_per_plane(), [&](Size begin, Size end) {
      lowering.for_each_strip<T>(begin, end, [&](const Strip& strip, T* patches) {
        multiply<T>({lowering.weights(elements<T>(filters), strip).transposed(),
                     lowering.outputs(elements<T>(outputs), strip),
                     lowering.unfolded(patches, strip)});
        lowering.fold(patches, strip, writable<T>(result));
      });
    });
  });
  return result;
}

Tensor convolve_to_weight(const Tensor& dy, const Tensor& x, const Window& window) {
  const Lowering lowering(window, x.size(0), x.size(1), dy.size(1));
  const Size out = dy.size(1) / window.groups, depth = lowering.depth();
  // Each thread sums its own images. The sums are transposed, which spares packing the patches.
  const Size parts = part_count(lowering.planes(), lowering.cost_per_plane());
  const Tensor sums = uninitialized({parts, window.groups, depth, out}, x.dtype());
  fill(sums, 0);
  const Tensor images = packed(x), outputs = packed(dy);
  with_float(x.dtype(), [&]<class T>(T) {
    if (sums.numel() == 0 || dy.numel() == 0) return;
    run_parts(parts, [&](Size part) {
      const Size begin = lowering.planes() * part / parts,
                 end = lowering.planes() * (part + 1) / parts;
      lowering.for_each_strip<T>(begin, end, [&](const Strip& strip, T* patches) {
        lowering.unfold(elements<T>(images), strip, patches);
        T* sum = writable<T>(sums) + (part * window.groups + strip.group) * depth * out;
        multiply(Product<T>{
            lowering.unfolded<const T>(patches, strip),
            lowering.outputs(elements<T>(outputs), strip).transposed(),
            {sum, depth, out,
             out}}.accumulating());
      });
    });
  });
  return reshaped(
      packed(transposed(summed_to(sums, {window.groups, depth, out}))),
      {dy.size(1), x.size(1) / window.groups, window.rows.kernel, window.columns.kernel});
}

}  // namespace spool::kernels

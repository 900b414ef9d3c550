#include <algorithm>

#include <spool/tensor/kernels/convolution/methods.hpp>
#include <spool/tensor/kernels/convolution/unfolding.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/kernels/products/matmul.hpp>
#include <spool/tensor/kernels/reductions/reduce.hpp>
#include <spool/tensor/kernels/simd/transpose.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::kernels {
namespace {

/// Each thread unfolds about this many elements at once, or else for one row of the output.
constexpr Size patch_budget = Size{1} << 16;

/// Some rows of the output, for one group of one image.
struct Strip {
  Size group;
  Patches patches;
  Size positions;
  Size input_offset;
  Size output_offset;
};

/// Turns a convolution into products of its weights with unfolded patches.
///
/// At a stride of 1, each row of the kernel reads what the row above reads one output row later.
/// Then only one row is unfolded, and the convolution is the sum of one product for each `shift`.
class Lowering {
 public:
  Lowering(const Window& window, Size batch, Size in_channels, Size out_channels)
      : in(in_channels / window.groups),
        out(out_channels / window.groups),
        shifts(window.rows.stride == 1 && window.rows.dilation == 1 &&
                       in * window.columns.kernel >= 32
                   ? window.rows.kernel
                   : 1),
        depth(in * window.rows.kernel / shifts * window.columns.kernel),
        planes(batch * window.groups),
        window_(window),
        height_(window.rows.output) {
    window_.rows.kernel /= shifts;
    window_.rows.output += shifts - 1;
  }

  Size cost_per_plane() const { return shifts * depth * output_area() * (out / 16 + 1); }
  Size input_area() const { return window_.rows.input * window_.columns.input; }

  /// Calls `body(strip, scratch for its patches)` for the groups of images numbered [begin, end).
  template <class T>
  void for_each_strip(Size begin, Size end, const auto& body) const {
    const Size width = window_.columns.output;
    const Size step = std::clamp<Size>(patch_budget / std::max<Size>(depth * width, 1), 1, height_);
    const Scratch<T> matrix(Shape{depth, step + shifts - 1, width}.numel());
    for (Size plane = begin; plane < end; ++plane) {
      for (Size row = 0; row < height_; row += step) {
        const Size rows = std::min(step, height_ - row);
        body(Strip{plane % window_.groups,
                   {window_, in, row, rows + shifts - 1},
                   rows * width,
                   plane * in * input_area(),
                   plane * out * output_area() + row * width},
             matrix.data());
      }
    }
  }

  /// `[groups, shifts, out, depth]`.
  Tensor arranged(const Tensor& weight) const {
    const Tensor rows =
        reshaped(weight, {window_.groups, out, in, shifts, depth / std::max<Size>(in, 1)});
    return packed(permuted(rows, {0, 3, 1, 2, 4}));
  }

  template <class T>
  Matrix<const T> weights(const Tensor& arranged, const Strip& strip, Size shift) const {
    return {elements<T>(arranged) + (strip.group * shifts + shift) * out * depth, out, depth,
            depth};
  }
  template <class T>
  Matrix<T> outputs(T* data, const Strip& strip) const {
    return {data + strip.output_offset, out, strip.positions, output_area()};
  }
  template <class T>
  Matrix<T> unfolded(T* matrix, const Strip& strip, Size shift) const {
    return {matrix + shift * window_.columns.output, depth, strip.positions,
            strip.patches.positions()};
  }

  /// The channels of one group.
  const Size in, out;
  const Size shifts, depth, planes;

 private:
  Size output_area() const { return height_ * window_.columns.output; }

  Window window_;
  Size height_;
};

Tensor forward(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window) {
  const Lowering lowering(window, x.size(0), x.size(1), weight.size(0));
  Tensor result = uninitialized(
      {x.size(0), weight.size(0), window.rows.output, window.columns.output}, x.dtype());
  if (result.numel() == 0) return result;
  const Tensor images = packed(x), filters = lowering.arranged(weight);
  const Tensor starts = bias.defined() ? packed(bias) : Tensor();
  const auto convolve_strip = [&]<class T>(const Strip& strip, T* matrix) {
    unfold(strip.patches, elements<T>(images) + strip.input_offset, matrix);
    for (Size shift = 0, out = lowering.out; shift < lowering.shifts; ++shift) {
      Product<T> product{lowering.weights<T>(filters, strip, shift),
                         lowering.unfolded<const T>(matrix, strip, shift),
                         lowering.outputs(writable<T>(result), strip)};
      if (starts.defined())
        product.start = {elements<T>(starts) + strip.group * out, out, strip.positions, 1, 0};
      multiply(shift == 0 ? product : product.accumulating());
    }
  };
  with_float(x.dtype(), [&]<class T>(T) {
    parallel_for(lowering.planes, lowering.cost_per_plane(), [&](Size begin, Size end) {
      lowering.for_each_strip<T>(begin, end, convolve_strip);
    });
  });
  return result;
}

Tensor to_input(const Tensor& dy, const Tensor& weight, const Window& window) {
  const Size channels = weight.size(1) * window.groups;
  const Lowering lowering(window, dy.size(0), channels, weight.size(0));
  Tensor result =
      uninitialized({dy.size(0), channels, window.rows.input, window.columns.input}, dy.dtype());
  if (result.numel() == 0 || dy.numel() == 0) {
    fill(result, 0);
    return result;
  }
  const Tensor outputs = packed(dy), filters = lowering.arranged(weight);
  const auto spread_strip = [&]<class T>(const Strip& strip, T* matrix) {
    T* image = writable<T>(result) + strip.input_offset;
    if (strip.patches.first_row == 0) std::fill_n(image, lowering.in * lowering.input_area(), T{0});
    for (Size row = 0, length = strip.patches.positions(); row < lowering.depth; ++row)
      std::fill(matrix + row * length + strip.positions, matrix + (row + 1) * length, T{0});
    for (Size shift = 0; shift < lowering.shifts; ++shift) {
      const Product<T> product{lowering.weights<T>(filters, strip, shift).transposed(),
                               lowering.outputs(elements<T>(outputs), strip),
                               lowering.unfolded(matrix, strip, shift)};
      multiply(shift == 0 ? product : product.accumulating());
    }
    fold(strip.patches, matrix, image);
  };
  with_float(dy.dtype(), [&]<class T>(T) {
    parallel_for(lowering.planes, lowering.cost_per_plane(), [&](Size begin, Size end) {
      lowering.for_each_strip<T>(begin, end, spread_strip);
    });
  });
  return result;
}

Tensor to_weight(const Tensor& dy, const Tensor& x, const Window& window) {
  const Lowering lowering(window, x.size(0), x.size(1), dy.size(1));
  const Size out = lowering.out, depth = lowering.depth, shifts = lowering.shifts;
  // Each thread sums its own images. The sums are transposed, which spares packing the patches.
  const Size parts = part_count(lowering.planes, lowering.cost_per_plane());
  const Shape layout{window.groups, shifts, lowering.in, depth / std::max<Size>(lowering.in, 1),
                     out};
  const Tensor sums = uninitialized({parts, layout.numel()}, x.dtype());
  fill(sums, 0);
  const Tensor images = packed(x), outputs = packed(dy);
  const auto add_strip = [&]<class T>(Size part, const Strip& strip, T* matrix) {
    unfold(strip.patches, elements<T>(images) + strip.input_offset, matrix);
    const Scratch<T> by_position(strip.positions * out);
    transpose(lowering.outputs(elements<T>(outputs), strip), by_position.data(), out);
    T* sum = writable<T>(sums) + (part * window.groups + strip.group) * shifts * depth * out;
    for (Size shift = 0; shift < shifts; ++shift) {
      const Product<T> product{lowering.unfolded<const T>(matrix, strip, shift),
                               {by_position.data(), strip.positions, out, out},
                               {sum + shift * depth * out, depth, out, out}};
      multiply(product.accumulating());
    }
  };
  with_float(x.dtype(), [&]<class T>(T) {
    if (sums.numel() == 0 || dy.numel() == 0) return;
    run_parts(parts, [&](Size part) {
      lowering.for_each_strip<T>(
          lowering.planes * part / parts, lowering.planes * (part + 1) / parts,
          [&](const Strip& strip, T* matrix) { add_strip(part, strip, matrix); });
    });
  });
  const Tensor total = reshaped(summed_to(sums, {layout.numel()}), layout);
  return reshaped(packed(permuted(total, {0, 4, 2, 1, 3})),
                  {dy.size(1), lowering.in, window.rows.kernel, window.columns.kernel});
}

}  // namespace

constexpr Method planar{forward, to_input, to_weight};

}  // namespace spool::kernels

#pragma once

#include <optional>

#include <spool/tensor/tensor.hpp>

namespace spool::detail {

template <class Sizes, class Margins>
struct ConvOptionsOf {
  /// The step between windows.
  Sizes stride = 1;
  /// Zeros on each side.
  Margins padding = 0;
  /// The step between the elements of a window.
  Sizes dilation = 1;
  /// The channels are cut into this many parts, each with its own filters.
  Size groups = 1;
};

template <class Sizes>
struct ConvTransposeOptionsOf {
  /// The step between windows.
  Sizes stride = 1;
  /// Cropped from each side of the result.
  Sizes padding = 0;
  /// Extra size on one side, to choose between the inputs that a stride maps to the same output.
  Sizes output_padding = 0;
  /// The channels are cut into this many parts, each with its own filters.
  Size groups = 1;
  /// The step between the elements of a window.
  Sizes dilation = 1;
};

template <class Sizes>
struct MaxPoolOptionsOf {
  /// The step between windows; by default, the kernel's size.
  std::optional<Sizes> stride = {};
  /// On each side. It is never the maximum.
  Sizes padding = 0;
  /// The step between the elements of a window.
  Sizes dilation = 1;
  /// Keeps a last window that overhangs the input.
  bool ceil_mode = false;
};

template <class Sizes>
struct AvgPoolOptionsOf {
  /// The step between windows; by default, the kernel's size.
  std::optional<Sizes> stride = {};
  /// Zeros on each side.
  Sizes padding = 0;
  /// Keeps a last window that overhangs the input.
  bool ceil_mode = false;
  /// Whether those zeros count toward the mean.
  bool count_include_pad = true;
  /// Divides each sum in place of the count.
  std::optional<Size> divisor_override = {};
};

}  // namespace spool::detail

/// Inputs are `[batch, channels, height, width]`, or `[batch, channels, length]` in one dimension.
/// The batch axis may be left out.
namespace spool {

/// A size along each of two axes: `3` or `{3, 5}`. In one dimension, give one number.
struct Size2 {
  constexpr Size2(Size both) : height(both), width(both) {}
  constexpr Size2(Size rows, Size columns) : height(rows), width(columns) {}

  /// Along the second last axis.
  Size height;
  /// Along the last axis.
  Size width;
};

/// Zeros on each side, or `Padding::same()`, which keeps the input's size at a stride of 1.
struct Padding : Size2 {
  using Size2::Size2;
  /// As much as keeps the input's size.
  static constexpr Padding same() {
    Padding padding(0);
    padding.keeps_size = true;
    return padding;
  }

  /// Whether it is `same()`.
  bool keeps_size = false;
};

/// For `conv1d` and `conv2d`.
using ConvOptions = detail::ConvOptionsOf<Size2, Padding>;

/// Slides filters along the length. `weight` is `[out, in / groups, kernel]`, and `bias` `[out]` or
/// undefined.
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
/// The same over an image, with a weight of `[out, in / groups, height, width]`.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

/// For `conv_transpose1d` and `conv_transpose2d`: those of the convolution that is transposed.
using ConvTransposeOptions = detail::ConvTransposeOptionsOf<Size2>;

/// The transpose of `conv1d`, which lengthens. `weight` is `[in, out / groups, kernel]`.
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
/// The transpose of `conv2d`. `weight` is `[in, out / groups, height, width]`.
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

/// For `max_pool1d` and `max_pool2d`.
using MaxPoolOptions = detail::MaxPoolOptionsOf<Size2>;

/// The largest element of each window. At a tie, the first element gets the gradient.
Tensor max_pool1d(const Tensor& x, Size kernel, const MaxPoolOptions& options = {});
/// The same over an image.
Tensor max_pool2d(const Tensor& x, Size2 kernel, const MaxPoolOptions& options = {});

/// For `avg_pool1d` and `avg_pool2d`.
using AvgPoolOptions = detail::AvgPoolOptionsOf<Size2>;

/// The mean of each window.
Tensor avg_pool1d(const Tensor& x, Size kernel, const AvgPoolOptions& options = {});
/// The same over an image.
Tensor avg_pool2d(const Tensor& x, Size2 kernel, const AvgPoolOptions& options = {});

}  // namespace spool

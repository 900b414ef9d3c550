#pragma once

#include <optional>

#include <spool/tensor/tensor.hpp>

/// Inputs are `[batch, channels, height, width]`, or `[batch, channels, length]` in one dimension.
/// The batch axis may be left out.
namespace spool {

/// A size along each of two axes: `3` or `{3, 5}`. In one dimension, give one number.
struct Size2 {
  constexpr Size2(Size both) : height(both), width(both) {}
  constexpr Size2(Size rows, Size columns) : height(rows), width(columns) {}

  Size height;
  Size width;
};

/// Zeros on each side, or `Padding::same()`, which keeps the input's size at a stride of 1.
struct Padding : Size2 {
  using Size2::Size2;
  static constexpr Padding same() {
    Padding padding(0);
    padding.keeps_size = true;
    return padding;
  }

  bool keeps_size = false;
};

struct ConvOptions {
  Size2 stride = 1;
  Padding padding = 0;
  Size2 dilation = 1;
  Size groups = 1;
};

/// `weight` is `[out, in / groups, kernel...]`, and `bias` `[out]` or undefined.
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

struct ConvTransposeOptions {
  Size2 stride = 1;
  Size2 padding = 0;
  /// Extra size on one side, to choose between the inputs that a stride maps to the same output.
  Size2 output_padding = 0;
  Size groups = 1;
  Size2 dilation = 1;
};

/// `weight` is `[in, out / groups, kernel...]`.
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

struct MaxPoolOptions {
  /// By default, the kernel's size.
  std::optional<Size2> stride = {};
  Size2 padding = 0;
  Size2 dilation = 1;
  /// Keeps a last window that overhangs the input.
  bool ceil_mode = false;
};

/// At a tie, the first element gets the gradient.
Tensor max_pool1d(const Tensor& x, Size kernel, const MaxPoolOptions& options = {});
Tensor max_pool2d(const Tensor& x, Size2 kernel, const MaxPoolOptions& options = {});

struct AvgPoolOptions {
  /// By default, the kernel's size.
  std::optional<Size2> stride = {};
  Size2 padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<Size> divisor_override = {};
};

Tensor avg_pool1d(const Tensor& x, Size kernel, const AvgPoolOptions& options = {});
Tensor avg_pool2d(const Tensor& x, Size2 kernel, const AvgPoolOptions& options = {});

}  // namespace spool

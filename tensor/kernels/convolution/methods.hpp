#pragma once

#include <spool/tensor/kernels/convolution/windows.hpp>

/// The ways to compute a convolution. All but the first take no empty tensors, and work on images
/// that lie channels-last.
namespace spool::kernels {

/// As `convolve`, `convolve_to_input` and `convolve_to_weight`.
struct Method {
  Tensor (*forward)(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window&);
  Tensor (*to_input)(const Tensor& dy, const Tensor& weight, const Window&);
  Tensor (*to_weight)(const Tensor& dy, const Tensor& x, const Window&);
};

/// Products whose vectors run along the image, for few channels. They are too thin to round.
extern const Method planar;
/// Products whose vectors run along the channels.
extern const Method interleaved;
/// For one filter on each channel, with at least a vector of channels.
extern const Method depthwise;
/// For 3 x 3 filters in f32, without stride, dilation or groups, and with at least a vector of
/// channels on each side.
extern const Method winograd;

/// A channels-last `[batch, channels, height, width]` that somebody else owns.
template <class T>
struct Images {
  explicit Images(const Tensor& x)
      : data(writable<T>(x)),
        batch(x.size(0)),
        channels(x.size(1)),
        height(x.size(2)),
        width(x.size(3)) {}

  T* at(Size image, Size row, Size column) const {
    return data + ((image * height + row) * width + column) * channels;
  }
  bool has(Size row, Size column) const {
    return row >= 0 && row < height && column >= 0 && column < width;
  }
  Size positions() const { return batch * height * width; }

  T* data;
  Size batch, channels, height, width;
};

/// Counts through the positions of a batch of grids, in row-major order.
struct Cursor {
  Cursor(Size position, Size grid_height, Size grid_width)
      : image(position / grid_width / grid_height),
        row(position / grid_width % grid_height),
        column(position % grid_width),
        height(grid_height),
        width(grid_width) {}

  void advance() {
    if (++column < width) return;
    column = 0;
    if (++row < height) return;
    row = 0;
    ++image;
  }

  Size image, row, column, height, width;
};

}  // namespace spool::kernels

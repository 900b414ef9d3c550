#pragma once

#include <spool/tensor/kernels/convolution/windows.hpp>

namespace spool::kernels {

/// Some rows of a convolution's output, and the `[channels * taps, rows * width]` matrix of the
/// input elements that each tap of the kernel reads for them, with zeros for padding.
struct Patches {
  const Window& window;
  Size channels;
  Size first_row;
  Size rows;

  Size positions() const { return rows * window.columns.output; }
};

/// Writes that matrix from a contiguous `[channels, height, width]` image.
template <class T>
void unfold(const Patches& patches, const T* image, T* matrix);

/// The transpose: adds the matrix into the image, and spoils it.
template <class T>
void fold(const Patches& patches, T* matrix, T* image);

}  // namespace spool::kernels

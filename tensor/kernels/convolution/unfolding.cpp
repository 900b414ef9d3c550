#include <algorithm>

#include <spool/tensor/kernels/convolution/unfolding.hpp>
#include <spool/tensor/kernels/pointwise/map.hpp>

namespace spool::kernels {
namespace {

/// The rows and columns at which one tap reads the input and not padding.
struct Reach {
  Size top, bottom, left, right;
};

/// Calls `visit(reach, offset of its first element in the image, offset of the matrix's row)` for
/// each tap and each channel.
void for_each_tap(const Patches& patches, const auto& visit) {
  const Slide rows = patches.window.rows, columns = patches.window.columns;
  const Size taps = rows.kernel * columns.kernel, positions = patches.positions();
  const auto own = [&](Size row) {
    return std::clamp<Size>(row - patches.first_row, 0, patches.rows);
  };
  for (Size tap = 0; tap < taps; ++tap) {
    const Size row_tap = tap / columns.kernel, column_tap = tap % columns.kernel;
    const auto [top, bottom] = rows.inside(row_tap);
    const auto [left, right] = columns.inside(column_tap);
    const Reach reach{own(top), own(left < right ? bottom : top), left, right};
    const Size first = rows.source(patches.first_row + reach.top, row_tap) * columns.input +
                       columns.source(left, column_tap);
    for (Size channel = 0; channel < patches.channels; ++channel)
      visit(reach, first + channel * rows.input * columns.input,
            (channel * taps + tap) * positions);
  }
}

/// Calls `visit(offset in the image, offset in the matrix, count)` on runs that cover `reach`. If
/// the rows follow on in both, one run covers them and the padding between them.
void for_each_run(const Window& window, const Reach& reach, Size from, Size to, const auto& visit) {
  const Size width = window.columns.output, step = window.rows.stride * window.columns.input;
  const Size rows = reach.bottom - reach.top, count = reach.right - reach.left;
  to += reach.top * width + reach.left;
  if (rows > 0 && step == width * window.columns.stride)
    return visit(from, to, (rows - 1) * width + count);
  for (Size row = 0; row < rows; ++row) visit(from + row * step, to + row * width, count);
}

template <class T>
void clear_padding(const Patches& patches, const Reach& reach, T* line) {
  const Size width = patches.window.columns.output;
  std::fill(line, line + reach.top * width, T{0});
  std::fill(line + reach.bottom * width, line + patches.positions(), T{0});
  const auto clear_columns = [&](Size first, Size last) {
    for (Size column = first; column < last; ++column) {
      for (Size row = reach.top; row < reach.bottom; ++row) line[row * width + column] = 0;
    }
  };
  clear_columns(0, reach.left);
  clear_columns(reach.right, width);
}

}  // namespace

template <class T>
[[gnu::flatten]] void unfold(const Patches& patches, const T* image, T* matrix) {
  const auto copy = [=, stride = patches.window.columns.stride](Size from, Size to, Size count) {
    if (stride == 1) return map_row(std::identity{}, count, std::array{matrix + to}, image + from);
    for (Size i = 0; i < count; ++i) matrix[to + i] = image[from + i * stride];
  };
  for_each_tap(patches, [&](const Reach& reach, Size from, Size to) {
    for_each_run(patches.window, reach, from, to, copy);
    clear_padding(patches, reach, matrix + to);
  });
}

template <class T>
[[gnu::flatten]] void fold(const Patches& patches, T* matrix, T* image) {
  const auto add = [=, stride = patches.window.columns.stride](Size to, Size from, Size count) {
    if (stride == 1)
      return map_row(std::plus{}, count, std::array{image + to}, image + to, matrix + from);
    for (Size i = 0; i < count; ++i) image[to + i * stride] += matrix[from + i];
  };
  // In two passes, since a vector is slow to load just after some of its elements were stored.
  for_each_tap(patches, [&](const Reach& reach, Size /*to*/, Size from) {
    clear_padding(patches, reach, matrix + from);
  });
  for_each_tap(patches, [&](const Reach& reach, Size to, Size from) {
    for_each_run(patches.window, reach, to, from, add);
  });
}

template void unfold(const Patches&, const float*, float*);
template void unfold(const Patches&, const double*, double*);
template void fold(const Patches&, float*, float*);
template void fold(const Patches&, double*, double*);

}  // namespace spool::kernels

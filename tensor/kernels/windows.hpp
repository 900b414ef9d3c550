#pragma once

#include <algorithm>

#include <spool/tensor/kernels/elements.hpp>

/// Convolution and pooling over `[batch, channels, height, width]`, in any layout. With many
/// channels, the results lie channels-last.
namespace spool::kernels {

/// How a window slides along one axis. Positions outside the input are padding.
struct Slide {
  Size input;
  Size output;
  Size kernel;
  Size stride;
  Size padding;
  Size dilation;

  /// The input position that a tap of the kernel reads for an output position.
  Size source(Size position, Size tap) const {
    return position * stride - padding + tap * dilation;
  }

  /// The first input position that a window reads; past the input if it reads only padding.
  Size first_inside(Size position) const {
    const Size tap = divide_up(std::max<Size>(-source(position, 0), 0), dilation);
    return tap < kernel ? source(position, tap) : input;
  }

  /// The output positions, as [first, last), for which a tap reads the input and not padding.
  std::pair<Size, Size> inside(Size tap) const {
    const auto reaching = [&](Size bound) {
      return std::min(divide_up(std::max<Size>(bound - source(0, tap), 0), stride), output);
    };
    return {reaching(0), reaching(input)};
  }
};

struct Window {
  Slide rows;
  Slide columns;
  Size groups = 1;
};

/// `weight` is `[out, in / groups, kernel height, kernel width]`; `bias` may be undefined.
Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window);

/// The transposes of `convolve` in its input and in its weight.
Tensor convolve_to_input(const Tensor& dy, const Tensor& weight, const Window& window);
Tensor convolve_to_weight(const Tensor& dy, const Tensor& x, const Window& window);

struct Maxima {
  Tensor values;
  /// Which tap of its window each is: the first of a tie, or a NaN. Only the two functions below
  /// know its layout.
  Tensor winners;
};

/// A float counts the taps of a window exactly up to here.
inline constexpr Size most_pooled_taps = Size{1} << 24;

Maxima window_maxima(const Tensor& x, const Window& window);

/// The elements of `x` at the `winners` of some maxima, and the transpose of that.
Tensor read_winners(const Tensor& x, const Tensor& winners, const Window& window);
Tensor add_to_winners(const Tensor& dy, const Tensor& winners, const Window& window);

}  // namespace spool::kernels

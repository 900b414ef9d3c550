#pragma once

#include <optional>

#include <spool/autograd/ops/complex.hpp>
#include <spool/autograd/ops/convolution.hpp>

/// Discrete Fourier transforms, in O(n log n) at any length.
namespace spool::fft {

/// Which direction is divided by the length.
enum class Norm : std::uint8_t {
  /// The inverse.
  backward,
  /// The transform itself.
  forward,
  /// Both, by the root of the length.
  ortho,
};

/// For the transforms along one axis.
struct Options {
  /// The signal's length, to which the input is cut or padded with zeros.
  std::optional<Size> n = {};
  /// Along which the signal runs.
  Size axis = -1;
  /// How the transform and its inverse are scaled.
  Norm norm = Norm::backward;
};

/// The transform of a complex or real signal.
Complex fft(const Complex& x, const Options& options = {});
Complex fft(const Tensor& x, const Options& options = {});
/// Its inverse.
Complex ifft(const Complex& x, const Options& options = {});
/// The `n / 2 + 1` frequencies of a real signal that are not negative.
Complex rfft(const Tensor& x, const Options& options = {});
/// Its inverse. Give `n` if that is odd.
Tensor irfft(const Complex& x, const Options& options = {});

/// For the transforms over two axes.
struct Options2 {
  /// The signal's height and width.
  std::optional<Size2> size = {};
  /// How the transform and its inverse are scaled.
  Norm norm = Norm::backward;
};

/// `fft` over the last two axes.
Complex fft2(const Complex& x, const Options2& options = {});
Complex fft2(const Tensor& x, const Options2& options = {});
/// Its inverse.
Complex ifft2(const Complex& x, const Options2& options = {});
/// The same for a real signal, whose last axis is halved.
Complex rfft2(const Tensor& x, const Options2& options = {});
/// Its inverse. Give the size if the width is odd.
Tensor irfft2(const Complex& x, const Options2& options = {});

/// The frequency at each position of a transform, for `n` samples that are `spacing` apart.
Tensor fftfreq(Size n, double spacing = 1);
/// The same for `rfft`.
Tensor rfftfreq(Size n, double spacing = 1);

/// Moves the frequency 0 to the middle of some axes, or of all.
Tensor fftshift(const Tensor& x, const Axes& axes = {});
Complex fftshift(const Complex& z, const Axes& axes = {});
/// Moves it back.
Tensor ifftshift(const Tensor& x, const Axes& axes = {});
Complex ifftshift(const Complex& z, const Axes& axes = {});

}  // namespace spool::fft

#pragma once

#include <optional>

#include <spool/autograd/ops/complex.hpp>
#include <spool/autograd/ops/convolution.hpp>

/// Discrete Fourier transforms, in O(n log n) at any length.
namespace spool::fft {

/// Which direction is divided by the length. With `ortho`, each is by its root.
enum class Norm : std::uint8_t { backward, forward, ortho };

struct Options {
  /// The signal's length, to which the input is cut or padded with zeros.
  std::optional<Size> n = {};
  Size axis = -1;
  Norm norm = Norm::backward;
};

Complex fft(const Complex& x, const Options& options = {});
Complex fft(const Tensor& x, const Options& options = {});
Complex ifft(const Complex& x, const Options& options = {});
/// The `n / 2 + 1` frequencies of a real signal that are not negative.
Complex rfft(const Tensor& x, const Options& options = {});
/// Its inverse. Give `n` if that is odd.
Tensor irfft(const Complex& x, const Options& options = {});

struct Options2 {
  /// The signal's height and width.
  std::optional<Size2> size = {};
  Norm norm = Norm::backward;
};

/// The same over the last two axes, of which the last is the one that a real signal halves.
Complex fft2(const Complex& x, const Options2& options = {});
Complex fft2(const Tensor& x, const Options2& options = {});
Complex ifft2(const Complex& x, const Options2& options = {});
Complex rfft2(const Tensor& x, const Options2& options = {});
Tensor irfft2(const Complex& x, const Options2& options = {});

/// The frequency at each position of a transform, for `n` samples that are `spacing` apart.
Tensor fftfreq(Size n, double spacing = 1);
Tensor rfftfreq(Size n, double spacing = 1);

/// Moves the frequency 0 to the middle of some axes, or of all; and back.
Tensor fftshift(const Tensor& x, const Axes& axes = {});
Complex fftshift(const Complex& z, const Axes& axes = {});
Tensor ifftshift(const Tensor& x, const Axes& axes = {});
Complex ifftshift(const Complex& z, const Axes& axes = {});

}  // namespace spool::fft

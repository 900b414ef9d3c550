#include <bit>
#include <numbers>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/tensor/create.hpp>

namespace spool::fft {

using detail::DeviceOf;
using detail::fail;

namespace {

/// The primitive's time grows with each prime factor of the length.
constexpr Size largest_direct_factor = 61;

enum class Direction : std::uint8_t { forward, inverse };

Complex each_part(const Complex& z, const auto& f) { return {f(z.real), f(z.imag)}; }

/// Swapping the parts before and after turns a transform into the one in the other direction.
Complex swapped(const Complex& z) { return {z.imag, z.real}; }

Tensor with_length(const Tensor& x, Size length) {
  return length == x.size(-1)  ? x
         : length < x.size(-1) ? slice(x, -1, 0, length)
                               : pad(x, {0, length - x.size(-1)});
}
Complex with_length(const Complex& z, Size length) {
  return each_part(z, [=](const Tensor& x) { return with_length(x, length); });
}

bool has_small_factors(Size n) {
  for (Size factor = 2; factor <= largest_direct_factor; ++factor) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

Complex transformed(const Complex& z);

/// Bluestein's algorithm: as jk is (j² + k² - (k - j)²) / 2, the transform is a convolution with a
/// chirp, which may be done at any greater length.
Complex by_chirps(const Complex& z) {
  const Size n = z.real.size(-1),
             length = static_cast<Size>(std::bit_ceil(std::uint64_t(2 * n - 1)));
  const Complex chirp = [&] {
    const Tensor k = DeviceOf(Device::cpu()).arange(n);
    const Complex exact =
        polar(1, to(k * k % (2 * n), DType::f64) * (-std::numbers::pi / static_cast<double>(n)));
    return each_part(exact,
                     [&](const Tensor& x) { return to(to(x, z.real.dtype()), z.real.device()); });
  }();
  const Complex filter = each_part(conj(chirp), [&](const Tensor& x) {
    return cat({with_length(x, length - n + 1), flip(slice(x, 0, 1), 0)}) / length;
  });
  const Complex product = transformed(with_length(z * chirp, length)) * transformed(filter);
  return with_length(swapped(transformed(swapped(product))), n) * chirp;
}

/// Forward, along the last axis, and not scaled.
Complex transformed(const Complex& z) {
  if (!has_small_factors(z.real.size(-1))) return by_chirps(z);
  const auto [real, imag] = primitives::fourier_rows(z.real, z.imag);
  const detail::Tensors parts =
      record("fft", {real, imag}, {z.real, z.imag}, [](const detail::Tensors& dy) {
        const Complex back = transformed({dy[1], dy[0]});
        return detail::Tensors{back.imag, back.real};
      });
  return {parts[0], parts[1]};
}

Tensor waves_of(const Complex& z, Size n);

bool can_be_halved(Size n) { return n % 2 == 0 && has_small_factors(n); }

/// The first half of a real signal's transform, of which the rest is the mirror image.
Complex half_transformed(const Tensor& x) {
  const Size n = x.size(-1);
  if (!can_be_halved(n))
    return with_length(transformed({x, broadcast_to(DeviceOf(x).zeros({}, x.dtype()), x.shape())}),
                       n / 2 + 1);
  const auto [real, imag] = primitives::real_fourier_rows(x);
  const detail::Tensors parts = record("rfft", {real, imag}, {x}, [n](const detail::Tensors& dy) {
    return detail::Tensors{waves_of({dy[0], dy[1]}, n)};
  });
  return {parts[0], parts[1]};
}

/// Its transpose, which has `n` elements.
Tensor waves_of(const Complex& z, Size n) {
  if (!can_be_halved(n)) return transformed(swapped(with_length(z, n))).imag;
  return record("irfft", primitives::waves_of_rows(z.real, z.imag), {z.real, z.imag},
                [](const Tensor& dy) {
                  const Complex back = half_transformed(dy);
                  return detail::Tensors{back.real, back.imag};
                });
}

Size checked_length(std::string_view op, Size n) {
  if (n < 1) fail("{}: the signal's length is {}; it must be positive", op, n);
  return n;
}

/// One call's checked input, with its axis last.
struct Signal {
  Signal(std::string_view its_op, const Complex& x, const Options& its_options)
      : op(its_op), options(its_options) {
    detail::require_rank(op, x.real, 1);
    if (x.real.shape() != x.imag.shape())
      fail("{}: the real part is {}, but the imaginary part is {}", op, x.real.shape(),
           x.imag.shape());
    axis = detail::checked_axis(op, options.axis, x.real);
    const DType dtype =
        detail::promoted(detail::as_floating(x.real).dtype(), detail::as_floating(x.imag).dtype());
    values = each_part(x, [&](const Tensor& part) { return turned(to(part, dtype)); });
  }

  Size length(Size by_default) const { return checked_length(op, options.n.value_or(by_default)); }

  Tensor turned(const Tensor& x) const { return axis == x.rank() - 1 ? x : transpose(x, axis, -1); }

  double scale(Size n, Direction direction) const {
    if (options.norm == Norm::ortho) return 1 / std::sqrt(n);
    return (options.norm == Norm::forward) == (direction == Direction::forward)
               ? 1.0 / static_cast<double>(n)
               : 1;
  }

  Complex finished(const Complex& z, double factor) const {
    return each_part(factor == 1 ? z : z * factor, [this](const Tensor& x) { return turned(x); });
  }

  std::string_view op;
  Options options;
  Size axis;
  Complex values;
};

Options along(Size axis, const Options2& options) {
  return {options.size ? std::optional(axis == -2 ? options.size->height : options.size->width)
                       : std::nullopt,
          axis, options.norm};
}

Tensor frequencies(std::string_view op, Size n, double spacing, const Tensor& cycles) {
  if (spacing == 0) fail("{}: the spacing is 0", op);
  return cycles / (static_cast<double>(n) * spacing);
}

Tensor shifted_by_half(std::string_view op, Tensor x, const Axes& axes, Size sign) {
  const detail::AxisSet chosen = detail::checked_axes(op, axes, x);
  for (Size axis = 0; axis < x.rank(); ++axis)
    x = chosen[axis] ? roll(x, sign * (x.size(axis) / 2), axis) : x;
  return x;
}

}  // namespace

Complex fft(const Complex& x, const Options& options) {
  const Signal signal("fft", x, options);
  const Size n = signal.length(signal.values.real.size(-1));
  return signal.finished(transformed(with_length(signal.values, n)),
                         signal.scale(n, Direction::forward));
}

Complex fft(const Tensor& x, const Options& options) { return fft({x, zeros_like(x)}, options); }

Complex ifft(const Complex& x, const Options& options) {
  const Signal signal("ifft", x, options);
  const Size n = signal.length(signal.values.real.size(-1));
  return signal.finished(swapped(transformed(swapped(with_length(signal.values, n)))),
                         signal.scale(n, Direction::inverse));
}

Complex rfft(const Tensor& x, const Options& options) {
  const Signal signal("rfft", {x, x}, options);
  const Size n = signal.length(signal.values.real.size(-1));
  return signal.finished(half_transformed(with_length(signal.values.real, n)),
                         signal.scale(n, Direction::forward));
}

Tensor irfft(const Complex& x, const Options& options) {
  const Signal signal("irfft", x, options);
  const Size n = signal.length(2 * (signal.values.real.size(-1) - 1));
  // Each frequency that has a mirror image stands for that too.
  const Tensor k = DeviceOf(x.real).arange(n / 2 + 1);
  const Tensor weights = to(where((k == 0) | (2 * k == n), 1, 2), signal.values.real.dtype()) *
                         signal.scale(n, Direction::inverse);
  return signal.turned(waves_of(with_length(signal.values, n / 2 + 1) * weights, n));
}

Complex fft2(const Complex& x, const Options2& options) {
  detail::require_rank("fft2", x.real, 2);
  return fft(fft(x, along(-1, options)), along(-2, options));
}

Complex fft2(const Tensor& x, const Options2& options) { return fft2({x, zeros_like(x)}, options); }

Complex ifft2(const Complex& x, const Options2& options) {
  detail::require_rank("ifft2", x.real, 2);
  return ifft(ifft(x, along(-2, options)), along(-1, options));
}

Complex rfft2(const Tensor& x, const Options2& options) {
  detail::require_rank("rfft2", x, 2);
  return fft(rfft(x, along(-1, options)), along(-2, options));
}

Tensor irfft2(const Complex& x, const Options2& options) {
  detail::require_rank("irfft2", x.real, 2);
  return irfft(ifft(x, along(-2, options)), along(-1, options));
}

Tensor fftfreq(Size n, double spacing) {
  const Tensor k = arange(checked_length("fftfreq", n));
  return frequencies("fftfreq", n, spacing, where(2 * k < n, k, k - n));
}

Tensor rfftfreq(Size n, double spacing) {
  return frequencies("rfftfreq", n, spacing, arange(checked_length("rfftfreq", n) / 2 + 1));
}

Tensor fftshift(const Tensor& x, const Axes& axes) {
  return shifted_by_half("fftshift", x, axes, 1);
}

Complex fftshift(const Complex& z, const Axes& axes) {
  return {fftshift(z.real, axes), fftshift(z.imag, axes)};
}

Tensor ifftshift(const Tensor& x, const Axes& axes) {
  return shifted_by_half("ifftshift", x, axes, -1);
}

Complex ifftshift(const Complex& z, const Axes& axes) {
  return {ifftshift(z.real, axes), ifftshift(z.imag, axes)};
}

}  // namespace spool::fft

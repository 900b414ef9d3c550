// Making tensors, and converting them.

#include <spool/tensor/backends/reference/values.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail::reference {
namespace {

/// To a float of so many digits, whose exponent lies within ±`most`, or else is denormal.
double narrowed(long double value, int digits, int most) {
  if (value == 0 || !std::isfinite(value)) return static_cast<double>(value);
  const double step = std::ldexp(1.0, std::max(std::ilogb(value), 1 - most) - digits + 1);
  const auto nearest = static_cast<double>(std::nearbyint(value / step) * step);
  return std::ilogb(nearest) > most ? nearest * HUGE_VAL : nearest;
}

template <class T>
Tensor converted_to(const Flat<T>& values, const Shape& shape, DType dtype) {
  const auto narrow = [&](int digits, int most) -> Flat<double> {
    return xt::vectorize(narrowed)(xt::cast<long double>(values), digits, most);
  };
  switch (dtype) {
    case DType::f64: return holding<double>(xt::cast<double>(values), shape, dtype);
    case DType::f32:
      return holding<double>(xt::cast<double>(xt::cast<float>(values)), shape, dtype);
    case DType::bf16: return holding(narrow(8, 127), shape, dtype);
    case DType::f16: return holding(narrow(11, 15), shape, dtype);
    case DType::boolean:
      return holding<Size>(xt::cast<Size>(xt::not_equal(values, 0)), shape, dtype);
    case DType::i64: break;
  }
  for (const long double value : values) {
    if (!(value >= -0x1p63L && value < 0x1p63L))
      fail("{} cannot be converted to i64", static_cast<double>(value));
  }
  return holding<Size>(xt::cast<Size>(values), shape, dtype);
}

/// SplitMix64's output for each state.
Flat<std::uint64_t> scrambled(Flat<std::uint64_t> z) {
  z = (z ^ (z >> 30)) * std::uint64_t{0xbf58476d1ce4e5b9};
  z = (z ^ (z >> 27)) * std::uint64_t{0x94d049bb133111eb};
  return z ^ (z >> 31);
}

Flat<std::uint64_t> bits_of(const Draw& draw) {
  constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
  const std::uint64_t origin = scrambled({draw.generator.seed() + golden})[0];
  return scrambled(origin +
                   (draw.generator.position() + xt::arange<std::uint64_t>(draw.shape.numel())) *
                       golden);
}

}  // namespace

Tensor rounded(const Flat<long double>& values, const Shape& shape, DType dtype) {
  return converted_to(values, shape, dtype);
}
Tensor rounded(const Flat<double>& values, const Shape& shape, DType dtype) {
  return converted_to(values, shape, dtype);
}
Tensor rounded(const Flat<Size>& values, const Shape& shape, DType dtype) {
  return converted_to(values, shape, dtype);
}

Tensor Reference::copy_in(const Tensor& x) {
  return written(x.shape(), x.dtype(), [&]<class T>(Flat<T>& values) {
    std::copy_n(elements<T>(converted(x, dtype_of<T>)), x.numel(), values.begin());
  });
}

Tensor Reference::copy_out(const Tensor& x) {
  return with_held(x.dtype(), [&]<class T>(T) {
    const Tensor result = uninitialized(x.shape(), dtype_of<T>);
    std::copy_n(values_of<T>(x).data(), x.numel(), writable<T>(result));
    return converted(result, x.dtype());
  });
}

Tensor Reference::filled(const Shape& shape, Scalar value, DType dtype) {
  return std::visit(
      [&]<class T>(T number) {
        Flat<T> values = blank<T>(shape);
        values.fill(number);
        return rounded(values, shape, dtype);
      },
      value);
}

Tensor Reference::cast(const Tensor& x, DType dtype) {
  return with_held(x.dtype(),
                   [&]<class T>(T) { return rounded(values_of<T>(x), x.shape(), dtype); });
}

Tensor Reference::drawn(const Draw& draw) {
  const Flat<std::uint64_t> bits = bits_of(draw);
  if (const auto* range = std::get_if<Draw::Integers>(&draw.law)) {
    const auto within = [low = std::uint64_t(range->low),
                         high = std::uint64_t(range->high)](std::uint64_t fraction) {
      return static_cast<Size>(low + (__uint128_t{high - low} * fraction >> 64));
    };
    return holding<Size>(xt::vectorize(within)(bits), draw.shape, draw.dtype);
  }
  const auto fractions = [&](int digits) -> Flat<double> {
    return xt::cast<double>(bits >> (64 - digits)) * std::ldexp(1.0, -digits);
  };
  if (const auto* mask = std::get_if<Draw::DropoutMask>(&draw.law)) {
    const double threshold = std::floor(mask->p * 0x1p32) / 0x1p32;
    return rounded(Flat<double>(xt::where(fractions(32) < threshold, 0, 1 / (1 - mask->p))),
                   draw.shape, draw.dtype);
  }
  return holding(fractions(draw.dtype == DType::f32 ? 24 : 53), draw.shape, draw.dtype);
}

}  // namespace spool::detail::reference

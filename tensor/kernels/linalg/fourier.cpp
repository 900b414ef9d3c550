// KISS FFT is a template over its scalar. Given a vector for one, it transforms a row in each lane.

#include <kissfft/kissfft.hh>

#include <spool/tensor/kernels/linalg/fourier.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/kernels/simd/lanes.hpp>
#include <spool/tensor/kernels/simd/transpose.hpp>

namespace spool::kernels {
namespace {

/// One element of several rows. KISS FFT also works out its constants on this type; those have the
/// same value in each lane, and read as a double.
template <class T>
struct LaneScalar {
  LaneScalar() = default;
  LaneScalar(double value) : lanes(value) {}
  explicit LaneScalar(Lanes<T> all) : lanes(all) {}
  operator double() const { return lanes.values[0]; }

  LaneScalar operator-() const { return LaneScalar(-lanes); }
  LaneScalar operator+(std::same_as<LaneScalar> auto other) const {
    return LaneScalar(lanes + other.lanes);
  }
  LaneScalar operator-(std::same_as<LaneScalar> auto other) const {
    return LaneScalar(lanes - other.lanes);
  }
  LaneScalar operator*(std::same_as<LaneScalar> auto other) const {
    return LaneScalar(lanes * other.lanes);
  }
  LaneScalar& operator+=(LaneScalar other) { return *this = *this + other; }
  LaneScalar& operator-=(LaneScalar other) { return *this = *this - other; }
  LaneScalar& operator*=(LaneScalar other) { return *this = *this * other; }

  Lanes<T> lanes;
};

/// A longer row, in every lane, would be far out of the caches.
constexpr Size longest_abreast = Size{1} << 15;

/// Each thread keeps the plans that it last used. They have scratch space of their own.
template <class Scalar>
const kissfft<Scalar>& plan_for(Size length) {
  thread_local std::vector<std::pair<Size, kissfft<Scalar>>> plans;
  for (const auto& [its_length, plan] : plans) {
    if (its_length == length) return plan;
  }
  if (plans.size() == 4) plans.erase(plans.begin());
  return plans.emplace_back(length, kissfft<Scalar>(length, false)).second;
}

/// Rows of `length` in the two parts of the input, and of the result.
template <class T>
struct Signals {
  std::array<const T*, 2> from;
  std::array<T*, 2> to;
  Size length;
};

template <class T>
void transform_alone(const Signals<T>& s, Size row) {
  const Size n = s.length, start = row * n;
  std::vector<std::complex<double>> in(n), out(n);
  for (Size i = 0; i < n; ++i) in[i] = {s.from[0][start + i], s.from[1][start + i]};
  plan_for<double>(n).transform(in.data(), out.data());
  for (Size i = 0; i < n; ++i) {
    s.to[0][start + i] = static_cast<T>(out[i].real());
    s.to[1][start + i] = static_cast<T>(out[i].imag());
  }
}

template <class T>
void transform_abreast(const Signals<T>& s, Size first, Size rows) {
  constexpr Size width = Lanes<T>::width;
  using Element = std::complex<LaneScalar<T>>;
  static_assert(sizeof(Element) == 2 * width * sizeof(T));
  const Size n = s.length;
  const Scratch<T> in(2 * width * n), out(2 * width * n);
  if (rows < width) std::fill_n(in.data(), 2 * width * n, T{0});
  for (const Size part : {0, 1})
    transpose<T>({s.from[part] + first * n, rows, n, n}, in.data() + part * width, 2 * width);
  plan_for<LaneScalar<T>>(n).transform(reinterpret_cast<const Element*>(in.data()),
                                       reinterpret_cast<Element*>(out.data()));
  for (const Size part : {0, 1})
    transpose<T>({out.data() + part * width, n, rows, 2 * width}, s.to[part] + first * n, n);
}

}  // namespace

std::array<Tensor, 2> fourier_rows(const Tensor& real, const Tensor& imag) {
  const Tensor first = packed(real), second = packed(imag);
  std::array result{uninitialized(real.shape(), real.dtype()),
                    uninitialized(real.shape(), real.dtype())};
  if (real.numel() == 0) return result;
  const Size length = real.size(-1), rows = real.numel() / length;
  with_float(real.dtype(), [&]<class T>(T) {
    const Signals<T> signals{{elements<T>(first), elements<T>(second)},
                             {writable<T>(result[0]), writable<T>(result[1])},
                             length};
    const Size team = length > longest_abreast || rows == 1 ? 1 : Lanes<T>::width;
    parallel_for(divide_up(rows, team), 10 * team * length, [&](Size begin, Size end) {
      for (Size row = begin * team; row < end * team; row += team)
        team == 1 ? transform_alone(signals, row)
                  : transform_abreast(signals, row, std::min(team, rows - row));
    });
  });
  return result;
}

}  // namespace spool::kernels

// KISS FFT is a template over its scalar. Given a vector for one, it transforms a row in each lane.

#include <memory>
#include <numbers>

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

/// Each thread keeps the last few that it made of each kind. They have scratch space of their own.
template <class Plan>
const Plan& plan_for(Size length) {
  thread_local std::vector<std::pair<Size, std::unique_ptr<Plan>>> plans;
  for (const auto& [its_length, plan] : plans) {
    if (its_length == length) return *plan;
  }
  if (plans.size() == 6) plans.erase(plans.begin());
  return *plans.emplace_back(length, std::make_unique<Plan>(length)).second;
}

/// The real parts of some numbers, and their imaginary parts.
template <class T>
using Parts = std::array<T*, 2>;

template <class V>
std::array<V, 2> complex_product(V a, V b, V c, V d) {
  return {a * c - b * d, a * d + b * c};
}

/// Transforms of one length, one in each lane. An element is a vector of real parts, and then one
/// of imaginary parts.
template <class T>
class Abreast {
 public:
  static constexpr Size width = Lanes<T>::width, stride = 2 * width;

  explicit Abreast(Size length)
      : plan_(plan_for<Plan>(length)), in_(stride * length), out_(stride * length) {}

  T* in(Size element, Size part) const { return &in_[element * stride + part * width]; }
  T* out(Size element, Size part) const { return &out_[element * stride + part * width]; }

  void transform() const {
    using Element = std::complex<LaneScalar<T>>;
    static_assert(sizeof(Element) == stride * sizeof(T));
    plan_.transform(reinterpret_cast<const Element*>(in_.data()),
                    reinterpret_cast<Element*>(out_.data()));
  }

 private:
  struct Plan : kissfft<LaneScalar<T>> {
    explicit Plan(Size length) : kissfft<LaneScalar<T>>(length, false) {}
  };

  const Plan& plan_;
  Scratch<T> in_, out_;
};

/// `exp(-2πi turn(k) / length)`, for each `k` below `count`.
template <class T>
struct Roots {
  Roots(Size count, Size length, const auto& turn) {
    for (Size k = 0; k < count; ++k) {
      const auto root = std::polar(
          1.0, -2 * std::numbers::pi * static_cast<double>(turn(k)) / static_cast<double>(length));
      real.push_back(static_cast<T>(root.real()));
      imag.push_back(static_cast<T>(root.imag()));
    }
  }

  std::vector<T> real, imag;
};

/// One long row is transformed as a matrix: down its columns, a turn of each element, and along its
/// rows.
template <class T>
struct Folding {
  using V = Lanes<T>;

  /// As square as it can be.
  static Size columns_for(Size length) {
    auto columns = static_cast<Size>(std::sqrt(static_cast<double>(length)));
    while (length % columns != 0) --columns;
    return columns;
  }

  /// Unless the rows fill the lanes, and those stay in the caches.
  static bool suits(Size count, Size length) {
    return (2 * count < V::width || length > 4096) && columns_for(length) >= V::width;
  }

  explicit Folding(Size length)
      : columns(columns_for(length)),
        rows(length / columns),
        turns(length, length, [this](Size k) { return k / columns * (k % columns); }) {}

  void transform(Parts<const T> from, Parts<T> to) const {
    const Scratch<T> turned(2 * rows * columns);
    const Parts<T> middle{turned.data(), turned.data() + rows * columns};
    down_columns(from, rows, columns, [&](const Abreast<T>& group, Size first) {
      for (Size k = 0, at = first; k < rows; ++k, at += columns) {
        const auto product = complex_product(V::load(group.out(k, 0)), V::load(group.out(k, 1)),
                                             V::load(&turns.real[at]), V::load(&turns.imag[at]));
        for (const Size part : {0, 1}) product[part].store(group.out(k, part));
      }
      for (const Size part : {0, 1})
        transpose<T>({group.out(0, part), rows, V::width, group.stride},
                     middle[part] + first * rows, rows);
    });
    down_columns({middle[0], middle[1]}, columns, rows, [&](const Abreast<T>& group, Size first) {
      for (Size k = 0; k < columns; ++k) {
        for (const Size part : {0, 1})
          V::load(group.out(k, part)).store(to[part] + k * rows + first);
      }
    });
  }

  static void down_columns(Parts<const T> matrix, Size height, Size width, const auto& finish) {
    const Abreast<T> group(height);
    for_each_group(width, V::width, [&](Size first) {
      for (Size k = 0; k < height; ++k) {
        for (const Size part : {0, 1})
          V::load(matrix[part] + k * width + first).store(group.in(k, part));
      }
      group.transform();
      finish(group, first);
    });
  }

  Size columns, rows;
  Roots<T> turns;
};

/// Calls `alone(row, its folding)` on each row, or `together(first row, count, their lanes)`.
template <class T>
void for_each_row(Size rows, Size length, const auto& alone, const auto& together) {
  const Size team = Folding<T>::suits(rows, length) ? 1 : Lanes<T>::width;
  parallel_for(divide_up(rows, team), 10 * team * length, [&](Size begin, Size end) {
    if (team == 1) {
      for (Size row = begin; row < end; ++row) alone(row, plan_for<Folding<T>>(length));
      return;
    }
    const Abreast<T> group(length);
    for (Size row = begin * team; row < end * team; row += team) {
      if (rows - row < team) std::fill_n(group.in(0, 0), group.stride * length, T{0});
      together(row, std::min(team, rows - row), group);
    }
  });
}

/// A real signal is transformed as a complex one of half its length, whose parts are its even and
/// odd elements. These steps lead between the two spectra.
template <class T>
struct Halving {
  explicit Halving(Size its_half) : half(its_half), roots(half + 1, 2 * half, std::identity{}) {}

  /// The real signal's element `k`, from the complex one's elements `k` and `half - k`. `direction`
  /// is -1, or 1 for the way back.
  template <class V>
  std::array<V, 2> mixed(Size k, V real, V imag, V mirror_real, V mirror_imag, T direction) const {
    // Halved first, so that no sum overflows before the result does.
    for (V* part : {&real, &imag, &mirror_real, &mirror_imag}) *part = V(0.5) * *part;
    const auto [a, b] = complex_product<V>(real - mirror_real, imag + mirror_imag, V(roots.imag[k]),
                                           V(direction * roots.real[k]));
    return {(real + mirror_real) + a, (imag - mirror_imag) + b};
  }

  /// `read(k, part)` is of the complex signal, and `write(k, parts)` of the real one.
  void forward(const auto& read, const auto& write) const {
    const decltype(read(0, 0)) zero = 0;
    write(0, std::array{read(0, 0) + read(0, 1), zero});
    for (Size k = 1; k < half; ++k)
      write(k, mixed(k, read(k, 0), read(k, 1), read(half - k, 0), read(half - k, 1), -1));
    write(half, std::array{read(0, 0) - read(0, 1), zero});
  }

  /// Its transpose. The elements are written in reverse, so that a forward transform follows.
  void back(const auto& read, const auto& write) const {
    write(0, std::array{read(0, 0) + read(half, 0), read(0, 0) - read(half, 0)});
    for (Size k = 1; k < half; ++k)
      write(half - k, mixed(k, read(k, 0), read(k, 1), read(half - k, 0), read(half - k, 1), 1));
  }

  Size half;
  Roots<T> roots;
};

std::array<Tensor, 2> spectra_for(const Tensor& x, Size length) {
  const Shape shape = detail::resized(x.shape(), -1, length);
  return {uninitialized(shape, x.dtype()), uninitialized(shape, x.dtype())};
}

}  // namespace

std::array<Tensor, 2> fourier_rows(const Tensor& real, const Tensor& imag) {
  const Size n = real.size(-1);
  const Tensor first = packed(real), second = packed(imag);
  std::array result = spectra_for(real, n);
  if (real.numel() == 0) return result;
  with_float(real.dtype(), [&]<class T>(T) {
    const Parts<const T> from{elements<T>(first), elements<T>(second)};
    const Parts<T> to{writable<T>(result[0]), writable<T>(result[1])};
    const auto alone = [&](Size row, const Folding<T>& folding) {
      folding.transform({from[0] + row * n, from[1] + row * n}, {to[0] + row * n, to[1] + row * n});
    };
    for_each_row<T>(real.numel() / n, n, alone, [&](Size row, Size count, const Abreast<T>& group) {
      for (const Size part : {0, 1})
        transpose<T>({from[part] + row * n, count, n, n}, group.in(0, part), group.stride);
      group.transform();
      for (const Size part : {0, 1})
        transpose<T>({group.out(0, part), n, count, group.stride}, to[part] + row * n, n);
    });
  });
  return result;
}

std::array<Tensor, 2> real_fourier_rows(const Tensor& x) {
  const Size n = x.size(-1), half = n / 2, bins = half + 1;
  const Tensor signals = packed(x);
  std::array result = spectra_for(x, bins);
  if (x.numel() == 0) return result;
  with_float(x.dtype(), [&]<class T>(T) {
    using V = Lanes<T>;
    const T* from = elements<T>(signals);
    const Parts<T> to{writable<T>(result[0]), writable<T>(result[1])};
    const auto alone = [&](Size row, const Folding<T>& folding) {
      const Scratch<T> apart(n), spectrum(n);
      for (Size k = 0; k < half; ++k) {
        for (const Size part : {0, 1}) apart[part * half + k] = from[row * n + 2 * k + part];
      }
      folding.transform({apart.data(), &apart[half]}, {spectrum.data(), &spectrum[half]});
      plan_for<Halving<T>>(half).forward(
          [=, all = spectrum.data()](Size k, Size part) { return all[part * half + k]; },
          [=](Size k, std::array<T, 2> parts) {
            std::tie(to[0][row * bins + k], to[1][row * bins + k]) = std::pair(parts[0], parts[1]);
          });
    };
    for_each_row<T>(x.numel() / n, half, alone, [&](Size row, Size count, const Abreast<T>& group) {
      transpose<T>({from + row * n, count, n, n}, group.in(0, 0), V::width);
      group.transform();
      const Scratch<T> spectra(bins * group.stride);
      plan_for<Halving<T>>(half).forward(
          [&](Size k, Size part) { return V::load(group.out(k, part)); },
          [&](Size k, std::array<V, 2> parts) {
            for (const Size part : {0, 1})
              parts[part].store(&spectra[k * group.stride + part * V::width]);
          });
      for (const Size part : {0, 1})
        transpose<T>({&spectra[part * V::width], bins, count, group.stride}, to[part] + row * bins,
                     bins);
    });
  });
  return result;
}

Tensor waves_of_rows(const Tensor& real, const Tensor& imag) {
  const Size bins = real.size(-1), half = bins - 1, n = 2 * half;
  const Tensor first = packed(real), second = packed(imag);
  Tensor result = uninitialized(detail::resized(real.shape(), -1, n), real.dtype());
  if (real.numel() == 0) return result;
  with_float(real.dtype(), [&]<class T>(T) {
    using V = Lanes<T>;
    const Parts<const T> from{elements<T>(first), elements<T>(second)};
    T* to = writable<T>(result);
    const auto alone = [&](Size row, const Folding<T>& folding) {
      const Scratch<T> spectrum(n), apart(n);
      plan_for<Halving<T>>(half).back([=](Size k, Size part) { return from[part][row * bins + k]; },
                                      [=, all = spectrum.data()](Size k, std::array<T, 2> parts) {
                                        std::tie(all[k], all[half + k]) =
                                            std::pair(parts[0], parts[1]);
                                      });
      folding.transform({spectrum.data(), &spectrum[half]}, {apart.data(), &apart[half]});
      for (Size k = 0; k < half; ++k) {
        for (const Size part : {0, 1}) to[row * n + 2 * k + part] = apart[part * half + k];
      }
    };
    for_each_row<T>(real.numel() / bins, half, alone,
                    [&](Size row, Size count, const Abreast<T>& group) {
                      const Scratch<T> spectra(bins * group.stride);
                      if (count < V::width) std::fill_n(spectra.data(), bins * group.stride, T{0});
                      for (const Size part : {0, 1})
                        transpose<T>({from[part] + row * bins, count, bins, bins},
                                     &spectra[part * V::width], group.stride);
                      plan_for<Halving<T>>(half).back(
                          [&](Size k, Size part) {
                            return V::load(&spectra[k * group.stride + part * V::width]);
                          },
                          [&](Size k, std::array<V, 2> parts) {
                            for (const Size part : {0, 1}) parts[part].store(group.in(k, part));
                          });
                      group.transform();
                      transpose<T>({group.out(0, 0), n, count, V::width}, to + row * n, n);
                    });
  });
  return result;
}

}  // namespace spool::kernels

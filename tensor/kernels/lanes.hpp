#pragma once

#include <array>
#include <bit>
#include <limits>

#include <xsimd/xsimd.hpp>

#include <spool/tensor/shape.hpp>

namespace spool::kernels {

/// One vector register of floats or doubles. It has Tensor's operators and function names, so one
/// generic formula is both a fused kernel and, given tensors, a composition of recorded ops.
template <class T>
struct Lanes {
  using Element = T;
  using Batch = xsimd::batch<T>;
  static constexpr Size width = Batch::size;
  static constexpr T infinity = std::numeric_limits<T>::infinity();

  struct Mask {
    typename Batch::batch_bool_type bits;

    friend Mask operator&(Mask a, Mask b) { return {a.bits & b.bits}; }
    friend Mask operator|(Mask a, Mask b) { return {a.bits | b.bits}; }
    friend bool any(Mask mask) { return xsimd::any(mask.bits); }
    friend Lanes where(Mask mask, Lanes a, Lanes b) {
      return Lanes(xsimd::select(mask.bits, a.batch, b.batch));
    }
  };

  Lanes() = default;
  Lanes(double value) : batch(static_cast<T>(value)) {}
  explicit Lanes(Batch values) : batch(values) {}

  static Lanes all(T value) { return Lanes(Batch(value)); }
  static Lanes load(const T* from) { return Lanes(Batch::load_unaligned(from)); }
  void store(T* to) const { batch.store_unaligned(to); }

  /// The end of a row of `count` elements. A row too short to fill a vector repeats its last.
  static Lanes load_last(const T* row, Size count) {
    if (count >= width) [[likely]]
      return load(row + count - width);
    return load_short(row, count);
  }
  void store_last(T* row, Size count) const {
    if (count >= width) [[likely]]
      return store(row + count - width);
    store_short(*this, row, count);
  }
  /// The lanes of `load_last` that the row's whole vectors before it do not hold.
  static Mask new_in_last(Size count) {
    static constexpr std::array<T, 16> lane{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (count < width) return load(lane.data()) < all(static_cast<T>(count));
    return load(lane.data()) >= all(static_cast<T>(-count & (width - 1)));
  }

  std::array<T, width> to_array() const { return std::bit_cast<std::array<T, width>>(batch); }

  T sum() const {
#if XSIMD_VERSION_MAJOR >= 9
    return xsimd::reduce_add(batch);
#else
    return xsimd::hadd(batch);
#endif
  }

  /// Lane `i` is the sum of `rows[i]`.
  static Lanes sums(const std::array<Lanes, width>& rows) {
    return Lanes(xsimd::haddp(std::bit_cast<std::array<Batch, width>>(rows).data()));
  }

  /// Combines the lanes pairwise.
  T fold(const auto& combine) const {
    auto values = to_array();
#pragma GCC unroll 4
    for (Size half = width / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
      for (Size i = 0; i < half; ++i) values[i] = combine(values[i], values[i + half]);
    }
    return values[0];
  }

  friend Lanes operator-(Lanes x) { return Lanes(-x.batch); }
  friend Lanes operator+(Lanes a, Lanes b) { return Lanes(a.batch + b.batch); }
  friend Lanes operator-(Lanes a, Lanes b) { return Lanes(a.batch - b.batch); }
  friend Lanes operator*(Lanes a, Lanes b) { return Lanes(a.batch * b.batch); }
  friend Lanes operator/(Lanes a, Lanes b) { return Lanes(a.batch / b.batch); }
  friend Lanes fma(Lanes a, Lanes b, Lanes c) {
    return Lanes(xsimd::fma(a.batch, b.batch, c.batch));
  }

  friend Mask operator==(Lanes a, Lanes b) { return {a.batch == b.batch}; }
  friend Mask operator<(Lanes a, Lanes b) { return {a.batch < b.batch}; }
  friend Mask operator<=(Lanes a, Lanes b) { return {a.batch <= b.batch}; }
  friend Mask operator>(Lanes a, Lanes b) { return b < a; }
  friend Mask operator>=(Lanes a, Lanes b) { return b <= a; }
  friend Mask isnan(Lanes x) { return {xsimd::isnan(x.batch)}; }

  /// Both give NaN if either argument is NaN.
  friend Lanes maximum(Lanes a, Lanes b) { return where((a > b) | isnan(a), a, b); }
  friend Lanes minimum(Lanes a, Lanes b) { return where((a < b) | isnan(a), a, b); }

  Batch batch;

 private:
  [[gnu::noinline]] static Lanes load_short(const T* row, Size count) {
    std::array<T, width> values;
    for (Size i = 0; i < width; ++i) values[i] = row[std::min(i, count - 1)];
    return load(values.data());
  }
  [[gnu::noinline]] static void store_short(Lanes lanes, T* row, Size count) {
    const auto values = lanes.to_array();
    for (Size i = width; i-- > 0;) row[std::min(i, count - 1)] = values[std::min(i, count - 1)];
  }
};

/// Applies a scalar function to each lane, in double precision.
template <class T, class... Rest>
Lanes<T> each_lane(const auto& function, Lanes<T> first, Rest... rest) {
  auto values = first.to_array();
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<T>(function(double{values[i]}, double{rest.to_array()[i]}...));
  }
  return Lanes<T>::load(values.data());
}

/// Combines `term` of every vector of the rows, starting from `identity`.
template <class T, class... More>
[[gnu::always_inline]] inline Lanes<T> fold_row(const auto& combine, T identity, const auto& term,
                                                Size count, const T* row, const More*... more) {
  using V = Lanes<T>;
  const V last = term(V::load_last(row, count), V::load_last(more, count)...);
  // Independent totals hide the latency of `combine`.
  std::array totals{where(V::new_in_last(count), last, V::all(identity)), V::all(identity),
                    V::all(identity), V::all(identity)};
  Size i = 0;
  for (; i + 4 * V::width < count;) {
#pragma GCC unroll 4
    for (V& total : totals) {
      total = combine(total, term(V::load(row + i), V::load(more + i)...));
      i += V::width;
    }
  }
  for (; i + V::width < count; i += V::width) {
    totals[1] = combine(totals[1], term(V::load(row + i), V::load(more + i)...));
  }
  return combine(combine(totals[0], totals[1]), combine(totals[2], totals[3]));
}

/// The sum of `term` over rows of any length. Blocks are added in double, to keep long sums exact.
template <class T, class... More>
[[gnu::always_inline]] inline double sum_row(const auto& term, Size count, const T* row,
                                             const More*... more) {
  constexpr Size block = 1024;
  double total = 0;
  for (Size i = 0; i < count; i += block) {
    total +=
        fold_row(std::plus{}, T{0}, term, std::min(block, count - i), row + i, (more + i)...).sum();
  }
  return total;
}

}  // namespace spool::kernels

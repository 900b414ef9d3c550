#pragma once

#include <array>
#include <bit>
#include <functional>
#include <limits>

#include <spool/tensor/kernels/simd/registers.hpp>

namespace spool::kernels {

/// One vector of floats or doubles. It has Tensor's operators and function names, so one generic
/// formula is both a fused kernel and, given tensors, a composition of recorded ops.
template <class T>
struct Lanes {
  static constexpr Size width = vector_bytes / sizeof(T);
  static constexpr T infinity = std::numeric_limits<T>::infinity();

  using Element = T;
  using Values = Vector<T, width>;
  using Integer = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  using Bits = Vector<Integer, width>;

  struct Mask {
    Bits bits;

    friend Mask operator&(Mask a, Mask b) { return {a.bits & b.bits}; }
    friend Mask operator|(Mask a, Mask b) { return {a.bits | b.bits}; }
    friend Mask operator!(Mask mask) { return {~mask.bits}; }
    friend bool any(Mask mask) { return any_set(mask.bits); }
    friend Lanes where(Mask mask, Lanes a, Lanes b) {
      return Lanes(mask.bits ? a.values : b.values);
    }
  };

  Lanes() = default;
  Lanes(double value) : Lanes(all(static_cast<T>(value))) {}
  explicit Lanes(Values each) : values(each) {}

  /// Subtracting zero keeps a negative zero, which adding it would not.
  static Lanes all(T value) { return Lanes(value - Values{}); }
  static Lanes from_bits(Bits bits) { return Lanes(reinterpret_cast<Values>(bits)); }
  Bits bits() const { return reinterpret_cast<Bits>(values); }

  static Lanes load(const T* from) { return Lanes(load_vector<width>(from)); }
  void store(T* to) const { store_vector<width>(values, to); }

  /// The end of a row of `count` elements. A row too short to fill a vector repeats some of its
  /// own, in an order that only `store_last` and `new_in_last` know.
  static Lanes load_last(const T* row, Size count) {
    if (count >= width) [[likely]]
      return load(row + count - width);
    return Lanes(load_short<width>(row, count));
  }
  void store_last(T* row, Size count) const {
    if (count >= width) [[likely]]
      return store(row + count - width);
    store_short<width>(values, row, count);
  }
  /// The lanes of `load_last` that neither a lane nor a whole vector before them holds.
  static Mask new_in_last(Size count) {
    static constexpr std::array<T, 16> lane{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const Lanes number = load(lane.data());
    if (count >= width) return number >= all(static_cast<T>(-count & (width - 1)));
    const auto piece = static_cast<Size>(std::bit_floor(static_cast<std::size_t>(count)));
    return (number < all(static_cast<T>(piece))) |
           ((number >= all(static_cast<T>(3 * piece - count))) &
            (number < all(static_cast<T>(2 * piece))));
  }

  std::array<T, width> to_array() const { return std::bit_cast<std::array<T, width>>(values); }

  /// Lane `i` is lane `source(i)` of `a` followed by `b`. `source` must capture nothing.
  friend Lanes shuffle(Lanes a, Lanes b, auto source) {
    return Lanes(shuffle_vectors<width>(a.values, b.values, source));
  }

  /// Combines the lanes pairwise. `combine` takes and gives `Lanes`.
  template <Size Half = width / 2>
  T fold(const auto& combine) const {
    const Lanes pairs = combine(*this, shuffle(*this, *this, [](Size i) { return i ^ Half; }));
    if constexpr (Half == 1) {
      return pairs.values[0];
    } else {
      return pairs.template fold<Half / 2>(combine);
    }
  }
  T sum() const { return fold(std::plus{}); }

  /// Lane `i` combines the `i`th run of `Run` lanes, counting on through all the vectors.
  template <std::size_t Run>
  static Lanes fold_runs(const auto& combine, std::array<Lanes, Run> vectors) {
#pragma GCC unroll 4
    for (std::size_t count = Run / 2; count > 0; count /= 2) {
#pragma GCC unroll 8
      for (std::size_t k = 0; k < count; ++k) {
        const Lanes a = vectors[2 * k], b = vectors[2 * k + 1];
        vectors[k] = combine(shuffle(a, b, [](Size i) { return 2 * i; }),
                             shuffle(a, b, [](Size i) { return 2 * i + 1; }));
      }
    }
    return vectors[0];
  }
  /// Lane `i` is the sum of `rows[i]`.
  static Lanes sums(const std::array<Lanes, width>& rows) { return fold_runs(std::plus{}, rows); }

  friend Lanes operator-(Lanes x) { return Lanes(-x.values); }
  friend Lanes operator+(Lanes a, Lanes b) { return Lanes(a.values + b.values); }
  friend Lanes operator-(Lanes a, Lanes b) { return Lanes(a.values - b.values); }
  friend Lanes operator*(Lanes a, Lanes b) { return Lanes(a.values * b.values); }
  friend Lanes operator/(Lanes a, Lanes b) { return Lanes(a.values / b.values); }
  friend Lanes fma(Lanes a, Lanes b, Lanes c) {
    return Lanes(multiply_add(a.values, b.values, c.values));
  }

  friend Mask operator==(Lanes a, Lanes b) { return {a.values == b.values}; }
  friend Mask operator<(Lanes a, Lanes b) { return {a.values < b.values}; }
  friend Mask operator<=(Lanes a, Lanes b) { return {a.values <= b.values}; }
  friend Mask operator>(Lanes a, Lanes b) { return b < a; }
  friend Mask operator>=(Lanes a, Lanes b) { return b <= a; }
  friend Mask isnan(Lanes x) { return {x.values != x.values}; }  // NOLINT(*-expression)

  /// Both give NaN if either argument is NaN.
  friend Lanes maximum(Lanes a, Lanes b) { return where((a > b) | isnan(a), a, b); }
  friend Lanes minimum(Lanes a, Lanes b) { return where((a < b) | isnan(a), a, b); }

  Values values;

 private:
  /// A row of fewer than `Limit` elements is two pieces of a power of two, its start and its end,
  /// which overlap. Unlike masked ones, such loads take their values straight from earlier stores.
  template <Size Limit>
  static Values load_short(const T* row, Size count) {
    constexpr Size piece = Limit / 2;
    if constexpr (piece == 1) {
      return all(*row).values;
    } else {
      if (count < piece) return load_short<piece>(row, count);
      return repeated(
          concatenate(load_vector<piece>(row), load_vector<piece>(row + count - piece)));
    }
  }
  template <Size Limit>
  static void store_short(Values values, T* row, Size count) {
    constexpr Size piece = Limit / 2;
    if constexpr (piece == 1) {
      *row = values[0];
    } else {
      if (count < piece) return store_short<piece>(values, row, count);
      store_vector<piece>(part_of<piece, piece>(values), row + count - piece);
      store_vector<piece>(part_of<0, piece>(values), row);
    }
  }
  static Values repeated(auto start) {
    if constexpr (sizeof start == sizeof(Values)) {
      return start;
    } else {
      return repeated(concatenate(start, start));
    }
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

}  // namespace spool::kernels

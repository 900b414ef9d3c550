#pragma once

#include <algorithm>

#include <spool/tensor/kernels/simd/lanes.hpp>

/// Short rows go `width` at a time, one for each lane. Their length is a constant, which makes each
/// rearrangement a single shuffle.
namespace spool::kernels {

/// Calls `body(std::integral_constant<Size, length>)`, for a `length` from 1 to below `Limit`.
template <Size Limit>
void with_constant_below(Size length, const auto& body) {
  [&]<Size... Less>(std::integer_sequence<Size, Less...>) {
    ((length == Less + 1 ? body(std::integral_constant<Size, Less + 1>{}) : void()), ...);
  }(std::make_integer_sequence<Size, Limit - 1>{});
}

/// Writes `width` rows of `Length` elements, each filled with its lane of `column`.
template <Size Length, class T>
void spread_lanes(Lanes<T> column, T* rows) {
  constexpr Size width = Lanes<T>::width;
  const auto write = [&]<Size First>(std::integral_constant<Size, First>) {
    shuffle(column, column, [](Size i) { return (First + i) / Length; }).store(rows + First);
  };
  [&]<Size... K>(std::integer_sequence<Size, K...>) {
    (write(std::integral_constant<Size, K * width>{}), ...);
  }(std::make_integer_sequence<Size, Length>{});
}

/// Lane `i` combines row `i` of `width` contiguous rows that are shorter than a vector.
template <Size Length, class T>
Lanes<T> fold_short_rows(const auto& combine, T identity, const T* rows) {
  using V = Lanes<T>;
  // Each row is padded with the identity to a run of a power of two.
  static constexpr Size run = std::bit_ceil(std::size_t{Length});
  const auto padded_rows = [&]<Size First>(std::integral_constant<Size, First>) {
    static constexpr Size start = std::min(First * Length, (Length - 1) * V::width);
    return shuffle(V::load(rows + start), V::all(identity), [](Size i) {
      return i % run < Length ? (First + i / run) * Length + i % run - start : V::width + i;
    });
  };
  return [&]<Size... K>(std::integer_sequence<Size, K...>) {
    return V::fold_runs(
        combine, std::array{padded_rows(std::integral_constant<Size, K * V::width / run>{})...});
  }(std::make_integer_sequence<Size, run>{});
}

}  // namespace spool::kernels

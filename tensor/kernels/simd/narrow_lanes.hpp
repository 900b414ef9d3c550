#pragma once

#include <spool/tensor/kernels/narrow.hpp>
#include <spool/tensor/kernels/simd/lanes.hpp>

/// Loads that read `T`, or widen narrow floats to it.
namespace spool::kernels {

template <class T, class Stored>
Lanes<T> load_as(const Stored* from) {
  using V = Lanes<T>;
  if constexpr (Narrow<Stored>) {
    const auto bits = load_vector<V::width>(&from->bits);
    if constexpr (std::same_as<Stored, BFloat16>) {
      return V(std::bit_cast<typename V::Values>(zero_extended<V::width>(bits) << 16));
    } else if constexpr (converts_halves<V::width>) {
      return V(floats_of_halves<V::width>(bits));
    } else {
      return V(Float16::widen<typename V::Values>(zero_extended<V::width>(bits)));
    }
  } else {
    return V::load(from);
  }
}

/// A row of narrow floats must fill a vector.
template <class T, class Stored>
Lanes<T> load_last_as(const Stored* row, Size count) {
  if constexpr (Narrow<Stored>) {
    return load_as<T>(row + count - Lanes<T>::width);
  } else {
    return Lanes<T>::load_last(row, count);
  }
}

template <Narrow Stored>
void widen_row(const Stored* from, Size count, float* to) {
  constexpr Size width = Lanes<float>::width;
  Size i = 0;
  for (; i + width <= count; i += width) load_as<float>(from + i).store(to + i);
  for (; i < count; ++i) to[i] = static_cast<float>(from[i]);
}

}  // namespace spool::kernels

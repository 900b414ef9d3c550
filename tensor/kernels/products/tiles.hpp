#pragma once

#include <algorithm>

#include <spool/tensor/kernels/products/panels.hpp>

/// Matrix products from tiles of the result that stay in registers.
namespace spool::kernels {

/// A tile's sums take up to three quarters of the registers, and leave the rest to the operands.
/// More than eight rows of `a` could crowd each other out of one set of the first-level cache.
constexpr Size tile_height(Size vectors) {
  return std::min<Size>(vector_count * 3 / 4 / vectors, 8);
}

/// A strip of `a` this deep stays in the first-level cache while it passes over a block of `b`.
/// It sets the order of the sums, so it does not follow the size of that cache.
inline constexpr Size block_depth = 256;

/// How a tile takes in one term of each of its sums.
struct PlainProducts {
  template <class T>
  static Lanes<T> add(Lanes<T> sum, T a, Lanes<T> b) {
    return fma(Lanes<T>::all(a), b, sum);
  }
};

/// `panels` is the packed form of `product.b`, or null. They may be deeper than `product.a`.
template <class T, class Terms = PlainProducts>
void multiply_with_tiles(const Product<T>& product, const T* panels);

}  // namespace spool::kernels

#pragma once

#include <spool/tensor/kernels/simd/lanes.hpp>

/// Winograd's F(2, 3), from Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks":
/// two outputs of a filter `g` on four inputs `d` are `Aᵀ((G g) * (Bᵀ d))`. Its coefficients are
/// only 1 and 1/2, so unlike the larger forms it is as accurate as the plain sum.
namespace spool::kernels::transforms {

using V = Lanes<float>;
template <std::size_t Count>
using Line = std::array<V, Count>;

/// `Bᵀ`.
inline Line<4> input(const Line<4>& d) {
  return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
}

/// `G`, and its transpose.
inline Line<4> filter(const Line<3>& g) {
  const V ends = g[0] + g[2];
  return {g[0], 0.5 * (ends + g[1]), 0.5 * (ends - g[1]), g[2]};
}
inline Line<3> filter_gradient(const Line<4>& u) {
  const V middle = 0.5 * (u[1] + u[2]);
  return {u[0] + middle, 0.5 * (u[1] - u[2]), middle + u[3]};
}

/// `Aᵀ`, and its transpose.
inline Line<2> output(const Line<4>& m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }
inline Line<4> output_gradient(const Line<2>& y) { return {y[0], y[0] + y[1], y[0] - y[1], -y[1]}; }

/// Applies a transform along both axes of a square, whose elements are numbered row by row.
template <std::size_t In, std::size_t Out>
[[gnu::always_inline]] inline void on_square(Line<Out> (*transform)(const Line<In>&),
                                             const auto& load, const auto& store) {
  std::array<Line<In>, Out> half;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < In; ++i) {
    Line<In> column;
#pragma GCC unroll 4
    for (std::size_t j = 0; j < In; ++j) column[j] = load(Size(j * In + i));
    const Line<Out> done = transform(column);
#pragma GCC unroll 4
    for (std::size_t j = 0; j < Out; ++j) half[j][i] = done[j];
  }
#pragma GCC unroll 4
  for (std::size_t i = 0; i < Out; ++i) {
    const Line<Out> done = transform(half[i]);
#pragma GCC unroll 4
    for (std::size_t j = 0; j < Out; ++j) store(Size(i * Out + j), done[j]);
  }
}

}  // namespace spool::kernels::transforms

#pragma once

#include "support.hpp"

// Random sizes and layouts, for tests that try many.

inline Size pick(std::initializer_list<Size> sizes) {
  return std::data(sizes)[randint(std::ssize(sizes), {}).to_vector<Size>()[0]];
}

/// Random values in a random layout: contiguous, transposed, or with gaps.
inline Tensor random_view(const Shape& shape, DType dtype) {
  Shape stored = shape;
  const Size kind = pick({0, 0, 1, 2, 3});
  if (kind == 1) std::swap(stored[0], stored[-1]);
  if (kind >= 2) stored[-1] = kind == 2 ? 2 * shape[-1] : shape[-1] + 3;
  const Tensor x = randn(stored, dtype);
  if (kind == 1) return transpose(x, 0, -1);
  return kind == 2 ? slice(x, -1, 0, {}, 2) : slice(x, -1, x.size(-1) - shape[-1]);
}

/// Runs `trial` in each float type on one thread and on three, with the tolerance of that type.
inline void repeat(int count, const std::function<void(DType, double)>& trial) {
  const int threads = num_threads();
  for (int i = 0; i < count; ++i) {
    set_num_threads(i % 4 < 2 ? 1 : 3);
    BOOST_TEST_CONTEXT("trial " << i) {
      trial(i % 2 == 0 ? DType::f32 : DType::f64, i % 2 == 0 ? 1e-4 : 1e-11);
    }
  }
  set_num_threads(threads);
}

/// The same values, with the axes in memory from `order[0]`, the slowest, to the fastest.
inline Tensor stored_as(const Tensor& x, const Axes& order) {
  Axes inverse = order;
  for (Size axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = axis;
  const Tensor turned = permute(x, order);
  return permute(reshape(to(tensor(turned.to_vector<double>()), x.dtype()), turned.shape()),
                 inverse);
}

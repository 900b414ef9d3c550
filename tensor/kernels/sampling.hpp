#pragma once

#include <spool/tensor/random.hpp>

namespace spool::kernels {

inline void skip(Generator& generator, Size count) {
  generator = Generator(generator.seed(), generator.position() + count);
}

/// What to do to each number drawn: multiply it, and then add.
struct Stretch {
  double scale = 1;
  double shift = 0;
};

/// These two take no more memory than their results.
Tensor draw_uniform(const Shape& shape, DType dtype, Generator& generator, Stretch stretch = {});
Tensor draw_normal(const Shape& shape, DType dtype, Generator& generator, Stretch stretch = {});
Tensor draw_integers(Size low, Size high, const Shape& shape, Generator& generator);
Tensor draw_permutation(Size count, Generator& generator);
Tensor draw_bernoulli(const Tensor& probabilities, Generator& generator);
Tensor draw_classes(const Tensor& weights, Size count, bool replacement, Generator& generator);

/// 0 with probability `p`, and otherwise `1 / (1 - p)`. Both float types drop the same elements.
Tensor draw_dropout_mask(const Shape& shape, DType dtype, double p, Generator& generator);

/// The elements from `first` of the mask that `generator` would draw.
template <class T>
void write_dropout_mask(Generator generator, Size first, double p, std::span<T> mask);

}  // namespace spool::kernels

#pragma once

#include <spool/tensor/random.hpp>

namespace spool::kernels {

Tensor draw_uniform(const Shape& shape, DType dtype, Generator& generator);
Tensor draw_normal(const Shape& shape, DType dtype, Generator& generator);
Tensor draw_integers(Size low, Size high, const Shape& shape, Generator& generator);
Tensor draw_permutation(Size count, Generator& generator);
Tensor draw_bernoulli(const Tensor& probabilities, Generator& generator);
Tensor draw_classes(const Tensor& weights, Size count, bool replacement, Generator& generator);

/// 0 with probability `p`, and otherwise `1 / (1 - p)`. Both float types drop the same elements.
Tensor draw_dropout_mask(const Shape& shape, DType dtype, double p, Generator& generator);

}  // namespace spool::kernels

#pragma once

#include <spool/tensor/kernels/elements.hpp>

namespace spool::kernels {

Tensor drawn(const detail::Draw& draw);
Tensor draw_permutation(Size count, Generator& generator);
Tensor draw_bernoulli(const Tensor& probabilities, Generator& generator);
Tensor draw_classes(const Tensor& weights, Size count, bool replacement, Generator& generator);

/// The elements from `first` of the dropout mask that `generator` would draw.
template <class T>
void write_dropout_mask(Generator generator, Size first, double p, std::span<T> mask);

}  // namespace spool::kernels

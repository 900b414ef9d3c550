#pragma once

#include <spool/tensor/kernels/matrix.hpp>
#include <spool/tensor/kernels/narrow.hpp>
#include <spool/tensor/kernels/products/rounding.hpp>

namespace spool::kernels {

/// On this thread. It widens `b` as it reads it, or a block at a time, and never all at once.
template <Narrow Stored>
void multiply(const Product<float, Stored>& product, Rounding<float> rounding = {});

}  // namespace spool::kernels

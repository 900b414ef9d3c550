#pragma once

#include <spool/tensor/tensor.hpp>

namespace spool::detail {

/// `matmul` of matrices, for formulas that would magnify a rounding of its factors. Neither it nor
/// its derivatives round them, whatever the device is allowed.
Tensor exact_product(const Tensor& a, const Tensor& b);

}  // namespace spool::detail

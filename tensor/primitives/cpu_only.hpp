#pragma once

#include <spool/tensor/kernels/convolution/resampling.hpp>
#include <spool/tensor/kernels/indexing/ordering.hpp>
#include <spool/tensor/kernels/reductions/running_products.hpp>
#include <spool/tensor/kernels/sparse/factors.hpp>
#include <spool/tensor/kernels/sparse/products.hpp>

/// Kernels that are no primitives, since only the CPU has them. They take tensors that are neither
/// batched nor pending. Their ops are compositions everywhere else.
namespace spool::detail::cpu_only {

using kernels::adaptive_means;
using kernels::adaptive_winners;
using kernels::factor_sparse;
using kernels::Factorization;
using kernels::insertion_points;
using kernels::Products;
using kernels::products_along;
using kernels::products_backward;
using kernels::sample_bilinear;
using kernels::sample_bilinear_backward;
using kernels::sampled_product;
using kernels::sparse_product;
using kernels::spread_adaptive_means;

}  // namespace spool::detail::cpu_only

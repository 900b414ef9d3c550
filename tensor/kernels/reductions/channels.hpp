#pragma once

#include <spool/tensor/kernels/elements.hpp>

/// Sums over all axes of `[batch, channels, ...]` but the channels, in one pass.
namespace spool::kernels {

detail::ChannelMeans channel_means(const Tensor& first, const Tensor& first_origin,
                                   const Tensor& second, const Tensor& second_origin);

}  // namespace spool::kernels

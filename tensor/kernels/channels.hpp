#pragma once

#include <spool/tensor/kernels/elements.hpp>

/// Sums over all axes of `[batch, channels, ...]` but the channels, in one pass.
namespace spool::kernels {

/// `values` less an `origin` of `[channels]`, which keeps a common offset out of the sums.
struct Deviations {
  const Tensor& values;
  const Tensor& origin;
};

/// Both are `[channels]`, in f64.
struct ChannelMeans {
  Tensor of_first;
  Tensor of_products;
};

/// The means of `first` and of `first * second`, which have one shape, not empty, and one dtype.
ChannelMeans channel_means(const Deviations& first, const Deviations& second);

}  // namespace spool::kernels

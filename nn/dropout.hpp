#pragma once

#include <spool/nn/visitor.hpp>

/// Dropout, as a layer.
namespace spool::nn {

/// `dropout` while training, and nothing in evaluation.
struct Dropout {
  explicit Dropout(double probability = 0.5, Location location = Location::here());

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// The chance that an element is zeroed.
  double p;
  /// Whether it is training.
  Mode mode;
  SPOOL_FIELDS(mode)
};

}  // namespace spool::nn

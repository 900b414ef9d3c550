#pragma once

#include <spool/nn/visitor.hpp>

namespace spool::nn {

/// `dropout` while training, and nothing in evaluation.
struct Dropout {
  explicit Dropout(double probability = 0.5, Location location = Location::here());

  Tensor operator()(const Tensor& x) const;

  double p;
  Mode mode;
  SPOOL_FIELDS(mode)
};

}  // namespace spool::nn

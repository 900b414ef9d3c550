#pragma once

#include <string_view>

#include <spool/spool.hpp>

#include "timing.hpp"

/// The nine workloads, as ordinary user code. A step records the tape anew, sweeps it and, except
/// in `chain`, updates every parameter by dense Adam.
struct Workload {
  std::string_view name;
  /// `scale` multiplies the chain's length, the sequence's length, the tree's size or the batch.
  Step (*make)(spool::Size scale);
};

extern const std::array<Workload, 9> workloads;

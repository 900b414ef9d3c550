#pragma once

#include <optional>

#include <spool/tensor/random.hpp>

namespace spool::detail {

/// This process's place in a data-parallel job, which `mpi::run` fills in.
struct Job {
  int rank = 0;
  /// With several ranks, a seed on which they all agree.
  std::optional<std::uint64_t> shared_seed = {};
};

extern constinit Job job;

/// Where dropout draws from when it is given `generator`. Ranks that are seeded alike draw the same
/// data and weights from their default generators, but must drop different elements.
Generator for_dropout(const Generator& generator);

}  // namespace spool::detail

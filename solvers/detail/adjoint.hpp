#pragma once

#include <spool/autograd/parameters/rerun.hpp>
#include <spool/autograd/tape/subgraph.hpp>
#include <spool/solvers/detail/dormand_prince.hpp>

namespace spool::detail::solving {

/// The steps of one `odeint`, as one op. Its backward function goes through them from the last to
/// the first, and records one at a time. Integrating the state backwards instead would be cheaper,
/// but loses all its digits if the system is damped.
struct Trajectory final : Subgraph {
  Trajectory(CheckedDynamics dynamics, Tensor first, Tensor all_times)
      : f(std::move(dynamics)), start(std::move(first)), times(std::move(all_times)) {}

  Gradients to_inputs(std::span<const Tensor> dys, bool create_graph) const override;
  Tensors to_outputs(std::span<const Tensor> dys, bool /*create_graph*/) const override {
    return {dys.begin(), dys.end()};
  }

  CheckedDynamics f;
  Tensor start, times;
  ThreadState thread_state;
  std::vector<Overlay::Reading> readings;
  std::vector<Step> steps;
  /// The result, without its link.
  Tensor path;
};

}  // namespace spool::detail::solving

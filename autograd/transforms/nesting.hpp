#pragma once

#include <spool/autograd/derivative_options.hpp>
#include <spool/autograd/parameters/rerun.hpp>
#include <spool/autograd/tape/open_transform.hpp>
#include <spool/autograd/tape/subgraph.hpp>

/// What makes a derivative differentiable in its turn, at no cost to those that never are.
namespace spool::detail {

/// How one derivative of a function goes on the tape. It is made before the derivative is computed.
class Nesting {
 public:
  /// The derivative also depends on `directions`. Both arguments must outlive this.
  Nesting(const Interior& function, TensorList directions, const DerivativeOptions& options);

  /// Whether the sweeps that compute the derivative must be recorded.
  bool creates_graph() const { return creates_graph_; }
  /// Whether they are not, so that their results must go through `deferred`.
  bool defers() const { return thread_state_.has_value(); }
  /// The function's own value, to go with the derivative.
  Tensor value(const Tensor& tracked) const;

  /// `results`, on one entry. If a gradient ever reaches that, it calls `recorded`, which computes
  /// them again under `create_graph`.
  Tensors deferred(const OpName& op, Tensors results, std::function<Tensors()> recorded) const;

  /// All of that, for results that `sweeps(create_graph)` gives.
  template <std::invocable<bool> Sweeps>
  Tensors run(const OpName& op, Sweeps sweeps) const {
    Tensors results = sweeps(creates_graph_);
    if (!defers()) return results;
    return deferred(op, std::move(results), std::bind_front(std::move(sweeps), true));
  }

 private:
  const Interior& function_;
  TensorList directions_;
  bool creates_graph_ = false;
  bool tracks_value_ = false;
  std::optional<ThreadState> thread_state_;
};

}  // namespace spool::detail

#pragma once

#include <string_view>

#include <spool/spool.hpp>

#include "timing.hpp"

/// The workloads, as ordinary user code. A step records the tape anew, sweeps it and, if there is a
/// model, updates every parameter by dense Adam. Decoding only runs forward.
struct Workload {
  std::string_view name;
  /// `scale` multiplies the chain's length, the sequence's length, the tree's size or the batch.
  Step (*make)(spool::Size scale);
};

extern const std::array<Workload, 9> workloads;
/// Models of the sizes that are published, and layers from research.
extern const std::array<Workload, 12> large_workloads;
/// Derivatives that rest on `vmap`.
extern const std::array<Workload, 3> transform_workloads;

/// Layers written op by op, on large tensors. A step gives the loss and all its gradients.
extern const std::array<Workload, 19> composed_workloads;

template <class Model>
Step training(const Model& model, auto loss) {
  return [=, loss = std::move(loss), adam = spool::optim::Adam({.lr = 1e-6})]() mutable {
    adam.step(model, backward(loss(model)));
  };
}

Step classifying(const auto& model, const spool::Tensor& x, const spool::Tensor& labels) {
  return training(model, [=](const auto& m) { return cross_entropy(m(x), labels); });
}

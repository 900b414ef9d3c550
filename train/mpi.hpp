#pragma once

#include <spool/autograd/gradients.hpp>
#include <spool/nn/visitor.hpp>

/// Data-parallel training. Link `spool::mpi`, and start the program with `mpirun`.
namespace spool::mpi {

/// The processes of one job. All of them must call `broadcast`, `average` and `sum` in the same
/// order; if they do not, that is an error, not a hang.
class World {
 public:
  /// This process's number, from 0.
  int rank() const { return rank_; }
  /// The number of processes.
  int size() const { return size_; }
  /// Among the ranks on this machine: `Device::cuda(world.local_rank())` gives each its own GPU.
  int local_rank() const { return local_rank_; }

  /// This rank's share of the first axis. Shares differ by at most one row, and may be empty.
  Tensor shard(const Tensor& rows) const;

  /// Gives every rank the Parameters and Buffers of rank 0.
  void broadcast(nn::ModuleRef model) const;

  /// The gradient of the joined batch, if each rank's is that of a mean over `count` examples. A
  /// parameter is left without one only if it has none on any rank. It also averages the Buffers
  /// that have been assigned to, such as BatchNorm's; those of integers become those of one rank.
  Gradients average(nn::ModuleRef model, Gradients gradients, Size count) const;

  /// The sum over all ranks.
  double sum(double value) const;

 private:
  friend int run(const std::function<void(const World&)>& body);
  World();

  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
};

/// Starts MPI, calls `body` and returns 0: `int main() { return mpi::run(train); }`. If `body`
/// throws on any rank, that rank prints the message and ends the whole job. A program that has
/// started MPI itself also ends it itself.
int run(const std::function<void(const World&)>& body);

}  // namespace spool::mpi

#pragma once

#include <filesystem>

#include <spool/optim/lbfgs.hpp>
#include <spool/optim/optimizer.hpp>
#include <spool/optim/schedule.hpp>
#include <spool/tensor/random.hpp>
#include <spool/train/batches.hpp>

/// Stopping a run, and going on with it.
namespace spool {

/// Refers to all that a run needs to go on, bit for bit, from where it stopped.
struct Training {
  /// Its Parameters and Buffers are saved.
  nn::ModuleRef model;
  /// Its state and learning rate are saved.
  optim::Optimizer& optimizer;
  /// If there is one, its position is saved.
  optim::Schedule* schedule = nullptr;
  /// If there are any, their position is saved.
  Batches* batches = nullptr;
  /// Its seed and position are saved.
  Generator& generator = default_generator();
};

/// One safetensors file, replaced in one step. The model's keys start with `model.`.
void save_training(const Training& run, const std::filesystem::path& path);

/// All or nothing. The program builds the same objects as before, and this restores their state:
/// of the optimizer's options, that is the learning rate alone.
void load_training(const Training& run, const std::filesystem::path& path);

/// The same for LBFGS, whose state is its history: `save_training({model, lbfgs}, path)`.
struct LBFGSTraining {
  /// Its Parameters and Buffers are saved.
  nn::ModuleRef model;
  /// Its history is saved.
  optim::LBFGS& optimizer;
  /// Its seed and position are saved.
  Generator& generator = default_generator();
};

void save_training(const LBFGSTraining& run, const std::filesystem::path& path);
void load_training(const LBFGSTraining& run, const std::filesystem::path& path);

}  // namespace spool

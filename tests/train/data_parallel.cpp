// Run under mpirun. Without an argument, checks that the ranks match one process on the joined
// batch. With "throw" or "leave", the last rank does that, and the job must end with a message.
// With "start", the program starts and ends MPI itself. With "opencl", each rank takes a device.

#include <mpi.h>
#include <unistd.h>

#include <spool/spool.hpp>
#include <spool/train/mpi.hpp>
#include <spool/train/resume.hpp>

using namespace spool;

namespace {

/// Only the first examples take the rare branch, so only rank 0 ever does.
struct Branching {
  nn::Embedding embed{40, 3};
  nn::Linear common{3, 1}, rare{3, 1}, never{3, 1};
  SPOOL_FIELDS(embed, common, rare, never)

  Tensor loss(const Tensor& ids) const {
    Tensor y = common(embed(ids));
    if (any(ids == 0).item() != 0) y += unsqueeze(ids == 0, 1) * rare(embed(ids));
    return mean(square(y - sin(unsqueeze(ids, 1))));
  }
};

void match_one_process(const mpi::World& world) {
  manual_seed(world.rank());
  const Branching model;
  world.broadcast(model);
  manual_seed(0);
  const Branching alone;
  optim::SGD shared({.lr = 0.1, .momentum = 0.9}), single = shared;
  for (const Size batch : {12, 12, 7, 1, 5}) {
    const Tensor ids = arange(batch), mine = world.shard(ids);
    const UpdateReport report =
        shared.update(model, world.average(model, backward(model.loss(mine)), mine.numel()));
    if (report.unused.size() != 2 || report.unused[0].path != "never.weight")
      throw Error("the wrong parameters are unused");
    static_cast<void>(single.update(alone, backward(alone.loss(ids))));
    if (world.sum(static_cast<double>(mine.numel())) != static_cast<double>(batch))
      throw Error("the shards do not add up");
  }
  for (const auto& [path, value] : nn::state_dict(model)) {
    const Verdict verdict =
        allclose(value, nn::state_dict(alone).at(path), {.rtol = 0, .atol = 1e-5});
    if (!verdict) throw Error(path + ": " + verdict.report);
  }
}

bool is_same_on_all(const mpi::World& world, const Tensor& x) {
  const double own = sum(x * sin(arange(x.numel()))).item();
  return world.sum(std::abs(own - world.sum(own) / world.size())) < 1e-6;
}

void share_statistics_and_not_noise(const mpi::World& world) {
  manual_seed(0);
  const nn::BatchNorm1d norm(1);
  world.broadcast(norm);
  if (is_same_on_all(world, nn::Dropout(0.5)(ones({64})))) throw Error("one mask on all ranks");
  if (!is_same_on_all(world, rand({8}))) throw Error("ranks that are seeded alike draw other data");
  const Tensor all = unsqueeze(arange(2.0 * world.size()), 1), mine = world.shard(all);
  world.average(norm, backward(sum(norm(mine))), mine.size(0));
  if (!allclose(norm.running_mean, 0.1 * mean(all, 0))) throw Error("a rank's own running mean");
}

void keep_own_seeds_on_resuming(const mpi::World& world) {
  manual_seed(100 + world.rank());
  const nn::Linear model(1, 1);
  world.broadcast(model);
  optim::SGD sgd;
  Batches batches(10, 10);
  const std::filesystem::path path = "run-" + std::to_string(world.sum(getpid()));
  if (world.rank() == 0) save_training({model, sgd, nullptr, &batches}, path);
  world.sum(0);
  load_training({model, sgd, nullptr, &batches}, path);
  if (is_same_on_all(world, rand({8}))) throw Error("all ranks took the seed of rank 0");
  if (!is_same_on_all(world, batches.next())) throw Error("the ranks deal other batches");
  if (world.rank() == 0) std::filesystem::remove(path);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string fault = argc > 1 ? argv[1] : "";
  if (fault == "start") {
    MPI_Init(&argc, &argv);
    const int status = mpi::run(match_one_process) + mpi::run(match_one_process);
    return status + MPI_Finalize();
  }
  return mpi::run([&](const mpi::World& world) {
    const bool is_last = world.rank() + 1 == world.size();
    const DefaultDevice own(fault == "opencl" ? Device::opencl(world.local_rank())
                                              : default_device());
    if (is_last && fault == "throw") throw Error("planted failure");
    if (is_last && fault == "leave") return;
    match_one_process(world);
    share_statistics_and_not_noise(world);
    keep_own_seeds_on_resuming(world);
  });
}

// Run under mpirun. Without an argument, checks that the ranks match one process on the joined
// batch. With "throw" or "leave", the last rank does that, and the job must end with a message.
// With "start", the program starts and ends MPI itself. With "opencl", each rank takes a device.

#include <mpi.h>

#include <spool/spool.hpp>
#include <spool/train/mpi.hpp>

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
    if (!is_last || fault != "leave") match_one_process(world);
  });
}

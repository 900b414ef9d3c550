// Under mpirun: the time of a data-parallel step on a batch of 1,024, with one thread to a rank.

#include <fmt/format.h>

#include <spool/spool.hpp>
#include <spool/train/mpi.hpp>

#include "timing.hpp"

using namespace spool;

int main() {
  return mpi::run([](const mpi::World& world) {
    set_num_threads(1);
    const nn::Sequential model{nn::GeluLayer(784, 256, {.normalize = true}),
                               nn::GeluLayer(256, 256, {.normalize = true}), nn::Affine(256, 10)};
    world.broadcast(model);
    const Tensor x = world.shard(randn({1024, 784})), labels = world.shard(randint(10, {1024}));
    optim::Adam adam;
    double fastest = HUGE_VAL;
    for (int step = 0; step < 100; ++step) {
      fastest = std::min(fastest, microseconds([&] {
                           adam.step(model,
                                     world.average(model, backward(cross_entropy(model(x), labels)),
                                                   labels.numel()));
                         }));
    }
    if (world.rank() == 0) fmt::print("{} ranks: {:.0f} microseconds\n", world.size(), fastest);
  });
}

// Usage: workloads THREADS [NAME]. Prints "name microseconds" for the fastest step of each
// workload, on the device that SPOOL_DEVICE names.

#include <fmt/format.h>

#include "models.hpp"

int main(int argc, char** argv) {
  spool::set_num_threads(argc > 1 ? std::stoi(argv[1]) : 1);
  spool::manual_seed(0);
  int count = 0;
  using List = std::span<const Workload>;
  for (const List list : {List(workloads), List(large_workloads), List(transform_workloads),
                          List(composed_workloads)}) {
    for (const auto& [name, make] : list) {
      if (argc > 2 && name != argv[2]) continue;
      const auto whole_step = [step = make(1), device = spool::default_device()] {
        step();
        device.synchronize();
      };
      fmt::print("{} {:.1f}\n", name, fastest_microseconds(whole_step));
      ++count;
    }
  }
  if (count == 0) fmt::print(stderr, "there is no workload named {}\n", argv[2]);
  return count == 0 ? 1 : 0;
}

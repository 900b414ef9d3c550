// Usage: loading FOLDER THREADS. Prints the milliseconds to load a Llama-style model in f32, and
// the process's peak memory over the size of the weights.

#include <fmt/format.h>
#include <sys/resource.h>

#include "../examples/pretrained/llama.hpp"
#include "timing.hpp"

using namespace pretrained;

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  set_num_threads(std::stoi(argv[2]));
  std::vector<Llama> loaded;
  const double time = microseconds([&] { loaded.push_back(load<Llama>(argv[1])); });
  double bytes = 0;
  for (const Tensor& weight : nn::parameter_values(loaded[0]))
    bytes += static_cast<double>(weight.numel() * sizeof(float));
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("{:.1f} {:.3f}\n", time / 1000, 1024 * static_cast<double>(usage.ru_maxrss) / bytes);
}

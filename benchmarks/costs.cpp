// How time and memory grow, and what a steady step allocates. Exits with 1 if a limit is passed.

#include <fmt/format.h>
#include <unistd.h>

#include "measuring.hpp"
#include "models.hpp"

using namespace spool;

namespace {

Step embedding_step(Size vocabulary) {
  return [embed = nn::Embedding(vocabulary, 64), ids = randint(1000, {64}),
          sgd = optim::SGD()]() mutable { sgd.step(embed, backward(sum(square(embed(ids))))); };
}

/// From a seed of 1e-20 the gradient decays through the denormals; from 1e20 it never gets there.
Step decaying_step(double seed) {
  return [=, w = Parameter(0.99 * nn::init::orthogonal({64, 64})), start = randn({8, 64})] {
    Tensor h = start;
    for (int t = 0; t < 6000; ++t) h = linear(h, w) + start;
    backward(sum(h), {.seed = tensor(seed)});
  };
}

/// 1,000 steps of an LSTM, in checkpointed segments of `segment` steps unless that is 0.
Gradients long_lstm(const nn::LSTMCell& cell, const Tensor& x, Size segment) {
  const auto run = [&](nn::LSTMState state, Size steps) {
    for (Size t = 0; t < steps; ++t) state = cell(x, state);
    return state;
  };
  nn::LSTMState state = segment == 0 ? run({}, 1000) : nn::LSTMState{};
  for (Size t = 0; segment > 0 && t < 1000; t += segment) state = checkpoint(run, state, segment);
  return backward(sum(state.h));
}

Step changing_shapes(int steps, bool sweeps) {
  return
      [=, model = nn::Sequential{nn::GeluLayer(16, 32, {.normalize = true}), nn::Linear(32, 1)}] {
        for (int step = 0; step < steps; ++step) {
          const Tensor loss = mean(model(ones({1 + step * 7919 % 300, 16})));
          if (sweeps) backward(loss);
        }
      };
}

/// Runs 512 MiB of weights that were made from tensors.
void large_model() {
  std::vector<Parameter> weights;
  while (weights.size() < 128) weights.emplace_back(full({1024, 1024}, 1e-3));
  for (const Parameter& weight : weights) {
    for (int use = 0; use < 4; ++use) linear(ones({16, 1024}), weight);
  }
}

Step large_blocks() {
  return [x = ones({1 << 25})] { sum(x * 2 + 1); };
}

double mebibytes_after_release() {
  const double before = status_mebibytes("RssAnon:");
  large_model();
  release_cached_memory();
  return status_mebibytes("RssAnon:") - before;
}

void compile_example() {
  // NOLINTNEXTLINE(bugprone-command-processor)
  if (std::system(SPOOL_COMPILE_EXAMPLE) != 0) throw Error("the example did not compile");
}

}  // namespace

int main() {
  set_num_threads(1);
  fmt::print("| measure | result | at most |\n|---|--:|--:|\n");
  std::fflush(stdout);
  report_patterns();
  double most_allocations = 0;
  for (const Workload& workload : workloads) {
    const auto [small, large] =
        measure_both([&] { return workload.make(1); }, [&] { return workload.make(10); });
    report_growth(fmt::format("`{}` at 10 times the size", workload.name), small, large);
    report(fmt::format("`{}` at 10 times the size: memory", workload.name),
           large.mebibytes / small.mebibytes, 12);
    const auto [alone, shared] = measure_both([&] { return workload.make(1); },
                                              [&] { return set_num_threads(2), workload.make(1); });
    report(fmt::format("`{}` on two threads: time", workload.name),
           shared.microseconds / alone.microseconds, 1.05);
    most_allocations = std::max(most_allocations, small.allocations);
  }
  report("calls of `malloc` in a steady step, worst workload", most_allocations, 0);
  report("SGD on an Embedding, 1,000 times the vocabulary: time",
         time_ratio(embedding_step, 1'000'000, 1000), 1.2);
  report("a gradient that decays into denormals: time", time_ratio(decaying_step, 1e-20, 1e20),
         1.2);
  const Tensor wave = randn({4096}), precise = to(wave, DType::f64);
  report("`tanh` in f64 over f32: time",
         fastest_microseconds([&] { tanh(precise); }) / fastest_microseconds([&] { tanh(wave); }),
         4);

  report("seconds to compile and link `examples/02_custom_cell.cpp` at `-O2`",
         fastest_microseconds(compile_example) / 1e6, 3);

  for (const bool sweeps : {true, false}) {
    report(fmt::format("MiB gained from 1,000 to 100,000 steps of changing shapes, {} `backward`",
                       sweeps ? "with" : "without"),
           memory_of(changing_shapes(100'000, sweeps)) - memory_of(changing_shapes(1000, sweeps)),
           1);
  }
  const nn::LSTMCell cell(64, 128);
  const Tensor x = randn({32, 64});
  report("1,000-step LSTM with `checkpoint`: memory",
         memory_of([&] { long_lstm(cell, x, 25); }) / memory_of([&] { long_lstm(cell, x, 0); }),
         0.2);

  const auto file =
      std::filesystem::temp_directory_path() / fmt::format("spool-costs-{}.safetensors", getpid());
  memory_of([&] { nn::save(nn::Linear(16384, 16384, {.weight_init = nn::init::ones}), file); });
  report("GiB to load a 1 GiB checkpoint",
         memory_of([&] { nn::load(nn::Linear(nn::infer, nn::infer), file); }) / 1024, 1.2);
  std::filesystem::remove(file);

  report("512 MiB of `Parameter(tensor)`, used on 16 rows: memory over that",
         memory_of(large_model) / 512, 1.25);
  report("calls of `malloc` in a steady step on 128 MiB tensors", measure(large_blocks).allocations,
         0);
  report("MiB still held after dropping that model and `release_cached_memory`",
         mebibytes_after_release(), 4);

  const Tensor plain = long_lstm(cell, x, 0)[cell.weight_hh];
  report(
      "`checkpoint`'s relative change to that LSTM's gradient, in millionths",
      1e6 *
          (vector_norm(long_lstm(cell, x, 25)[cell.weight_hh] - plain) / vector_norm(plain)).item(),
      10);
  return all_limits_met() ? 0 : 1;
}

// How time and memory grow, and what a steady step allocates. Each measurement has a process of
// its own, so that its peak memory is its own. Exits with 1 if a target is missed.

#include <atomic>
#include <fstream>

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "models.hpp"

using namespace spool;

namespace {
std::atomic<Size> allocations = 0;
}

// These stand in front of glibc's, to count the calls.
// NOLINTBEGIN(*-reserved-identifier,*-naming,*-parameter-name)
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_memalign(std::size_t, std::size_t);
void* malloc(std::size_t bytes) noexcept { return ++allocations, __libc_malloc(bytes); }
int posix_memalign(void** block, std::size_t alignment, std::size_t bytes) noexcept {
  ++allocations;
  *block = __libc_memalign(alignment, bytes);
  return *block == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(*-reserved-identifier,*-naming,*-parameter-name)

namespace {

double status_mebibytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes / 1024;
}

double peak_mebibytes() { return status_mebibytes("VmHWM:"); }

struct Cost {
  double microseconds;
  /// Above the peak before the model was made.
  double mebibytes;
  double allocations;
};

Cost measure(const std::function<Step()>& make, bool is_timed = true) {
  static auto* shared = static_cast<Cost*>(
      mmap(nullptr, sizeof(Cost), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  if (fork() == 0) {
    const double before = peak_mebibytes();
    const Step step = make();
    const double time = is_timed ? fastest_microseconds(step) : 0;
    const Size earlier = allocations;
    step();
    const auto count = static_cast<double>(allocations - earlier);
    *shared = {time, peak_mebibytes() - before, count};
    _exit(0);
  }
  int status = 0;
  wait(&status);
  if (status != 0) throw Error("a measurement failed");
  return *shared;
}

/// Two costs, measured in turn for some rounds, with the fastest time of each.
std::pair<Cost, Cost> measure_both(const std::function<Step()>& first,
                                   const std::function<Step()>& second) {
  std::pair costs(measure(first), measure(second));
  for (int round = 1; round < 5; ++round) {
    costs.first.microseconds = std::min(costs.first.microseconds, measure(first).microseconds);
    costs.second.microseconds = std::min(costs.second.microseconds, measure(second).microseconds);
  }
  return costs;
}

bool all_met = true;

void report(const std::string& what, double value, double limit) {
  fmt::print("| {} | {:.2f} | {}{} |\n", what, value, limit, value <= limit ? "" : ", missed");
  std::fflush(stdout);
  all_met &= value <= limit;
}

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
  if (std::system(SPOOL_COMPILE_EXAMPLE) != 0) throw Error("the example did not compile");
}

}  // namespace

int main() {
  set_num_threads(1);
  fmt::print("| measure | result | at most |\n|---|--:|--:|\n");
  std::fflush(stdout);
  double most_allocations = 0;
  for (const Workload& workload : workloads) {
    const auto [small, large] =
        measure_both([&] { return workload.make(1); }, [&] { return workload.make(10); });
    report(fmt::format("`{}` at 10 times the size: time", workload.name),
           large.microseconds / small.microseconds, 12);
    report(fmt::format("`{}` at 10 times the size: memory", workload.name),
           large.mebibytes / small.mebibytes, 12);
    const auto [alone, shared] = measure_both([&] { return workload.make(1); },
                                              [&] { return set_num_threads(2), workload.make(1); });
    report(fmt::format("`{}` on two threads: time", workload.name),
           shared.microseconds / alone.microseconds, 1.05);
    most_allocations = std::max(most_allocations, small.allocations);
  }
  report("calls of `malloc` in a steady step, worst workload", most_allocations, 0);
  const auto time_ratio = [](auto make, auto argument, auto usual) {
    const auto [own, other] =
        measure_both([=] { return make(argument); }, [=] { return make(usual); });
    return own.microseconds / other.microseconds;
  };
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

  const auto memory_of = [](const Step& step) {
    return measure([&] { return step; }, false).mebibytes;
  };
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
  return all_met ? 0 : 1;
}

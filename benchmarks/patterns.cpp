#include <future>

#include <sys/resource.h>

#include <spool/spool.hpp>

#include "measuring.hpp"

using namespace spool;

namespace {

void write_rows(Size count) {
  const Parameter row(ones({2048}));
  Tensor out = zeros({count, 2048});
  for (Size t = 0; t < count; ++t) out = with_slice(out, {t}, t * row);
  backward(sum(out));
}

Step rows_of_columns(Size rows) {
  return
      [columns = slice(zeros({rows, 785}), 1, 1), picks = randint(6000, {64})] { columns[picks]; };
}

enum class Sweep : std::uint8_t { with_penalty, guarded };

auto lstm_step(Sweep sweep) {
  return [sweep](Size steps) -> Step {
    return [sweep, lstm = nn::LSTM(32, 8), x = track(randn({steps, 4, 32}))] {
      std::optional<NanGuard> guard;
      if (sweep == Sweep::guarded) guard.emplace();
      const Tensor loss = sum(lstm(x).output);
      backward(guard ? loss : sum(square(grad(loss, x, {.create_graph = true}))));
    };
  };
}

/// Every step of a decoder reads the stacked states of an encoder, whose gradient is not wanted.
Step past_a_shared_stack(Size steps) {
  const Tensor encoder = track(ones({})), decoder = track(ones({}));
  std::vector<Tensor> states;
  states.reserve(steps);
  for (Size step = 0; step < steps; ++step) states.push_back(sin(encoder));
  const Tensor memory = stack(states);
  Tensor state = decoder;
  for (Size step = 0; step < steps; ++step) state = tanh(mean(memory * state));
  return [state, decoder] { grad(state, decoder, {.retain = true}); };
}

Step checkpointed_embedding(Size vocabulary) {
  return [embed = nn::Embedding(vocabulary, 64), ids = randint(1000, {64}),
          sgd = optim::SGD()]() mutable { sgd.step(embed, backward(sum(checkpoint(embed, ids)))); };
}

Step pulled_embedding(Size vocabulary) {
  return [embed = nn::Embedding(vocabulary, 64), ids = randint(1000, {64}),
          sgd = optim::SGD()]() mutable {
    const auto [rows, pullback] = vjp(embed, ids);
    sgd.step(embed, pullback(rows).parameters);
  };
}

Step many_parameters(Size count, bool adjusts) {
  std::vector<Parameter> model;
  while (std::ssize(model) < count) model.emplace_back(ones({4}));
  optim::Adam adam;
  if (adjusts) adam.adjust(model, [](auto& options) { options.lr /= 2; });
  return [=, gradients = backward(sum(cat(nn::parameter_values(model))))]() mutable {
    adam.step(model, gradients);
  };
}

void scalars_from_threads(Size count) {
  std::vector<Tensor> scalars(count);
  for (Tensor& scalar : scalars)
    scalar = std::async(std::launch::async, [] { return ones({}); }).get();
}

double mebibytes_beside_mask(Size count) {
  const auto reduce = [count] {
    const Tensor mask = zeros({count}, DType::boolean);
    any(mask), all(mask), sum(mask);
  };
  return memory_of(reduce) - memory_of([count] { zeros({count}, DType::boolean); });
}

/// Frees that much in small tensors, and asks for it in one, with no room for both.
void regroup_under_limit(Size mebibytes) {
  const auto bytes = static_cast<rlim_t>(status_mebibytes("VmSize:") + 1.6 * mebibytes) << 20;
  const rlimit limit{bytes, bytes};
  setrlimit(RLIMIT_AS, &limit);
  std::vector<Tensor> parts(mebibytes);
  for (Tensor& part : parts) part = zeros({1 << 18});
  parts.clear();
  zeros({mebibytes << 18});
}

}  // namespace

void report_patterns() {
  const auto memory_ratio = [](const auto& run, Size size) {
    return memory_of([&] { run(10 * size); }) / memory_of([&] { run(size); });
  };
  report("400 rows of a 3 MiB result by `with_slice`: MiB", memory_of([] { write_rows(400); }), 20);
  report("those rows, at 10 times the size: memory", memory_ratio(write_rows, 100), 12);
  report("64 rows of a column slice, at 10 times the table: time",
         time_ratio(rows_of_columns, 60'000, 6000), 1.5);
  const auto penalised = lstm_step(Sweep::with_penalty);
  const auto [small, large] =
      measure_both([&] { return penalised(100); }, [&] { return penalised(1000); });
  report_growth("a gradient penalty on an LSTM, at 10 times the steps", small, large);
  report("an LSTM under `NanGuard`, at 10 times the steps: time",
         time_ratio(lstm_step(Sweep::guarded), 1000, 100), 15);
  report("`grad` past a stack that every step reads, at 10 times the steps: time",
         time_ratio(past_a_shared_stack, 300, 30), 15);
  report("an Embedding in `checkpoint`, at 10 times the vocabulary: time",
         time_ratio(checkpointed_embedding, 200'000, 20'000), 1.5);
  report("an Embedding in a `Pullback`, at 10 times the vocabulary: time",
         time_ratio(pulled_embedding, 200'000, 20'000), 1.5);
  for (const Size count : {2000, 20'000}) {
    report(
        "`adjust` on " + std::to_string(count) + " parameters, over none: time",
        time_ratio([count](bool adjusts) { return many_parameters(count, adjusts); }, true, false),
        1.5);
  }
  report("20,000 scalars, each from its own thread: MiB",
         memory_of([] { scalars_from_threads(20'000); }), 8);
  report("those scalars, at 10 times the count: memory", memory_ratio(scalars_from_threads, 2000),
         12);
  for (const Size millions : {10, 100}) {
    report("`any`, `all` and `sum` of " + std::to_string(millions) +
               " million booleans: MiB beside them",
           mebibytes_beside_mask(millions * 1'000'000), 4);
  }
  report("one large tensor after small ones under `ulimit -v`, at 10 times the size: memory",
         memory_ratio(regroup_under_limit, 100), 12);
}

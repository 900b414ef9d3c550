#include <algorithm>

#include <spool/autograd/checkpoint.hpp>
#include <spool/autograd/detail/cell.hpp>
#include <spool/autograd/detail/sweep.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/tensor/allclose.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/denormals.hpp>
#include <spool/tensor/random.hpp>

namespace spool::detail {
namespace {

/// The entries at which the ops numbered from `first` take their inputs, as tensors with no value.
Tensors sources_of(TensorList results, std::uint64_t first) {
  Tensors sources;
  for (Entry* entry : entries_behind(results, first)) {
    if (entry->number >= first && entry->kind != Entry::Kind::parameter) continue;
    sources.push_back(linked(placeholder(entry->shape(), entry->dtype), *entry));
  }
  return sources;
}

/// Equal, but for the rounding that another thread count may bring.
bool repeats(const Tensor& again, const Tensor& first) {
  const NoGrad no_grad;
  const double size = first.numel() == 0 ? 0 : amax(where(isfinite(first), abs(first), 0)).item();
  return allclose(again, first, {.rtol = 0, .atol = 1e-4 * size, .equal_nan = true}).passed;
}

/// All that a checkpointed function needs to run again as it first did.
struct Segment {
  std::function<Tensors()> rerun;
  Generator generator = default_generator();
  DType dtype = default_dtype();
  std::vector<Overlay::Reading> readings = {};
  /// Which of the function's results came from its own ops.
  std::vector<std::size_t> outputs = {};
  /// The older entries that they depend on: arguments, parameters and captured tensors alike.
  Tensors inputs = {};

  Tensors replay() const {
    const ForwardPass forward;
    const kernels::FlushDenormals exact(false);
    const DefaultDType same_dtype(dtype);
    const Setting<Generator> same_draws(default_generator(), generator);
    Overlay same_cells(readings, [](const Tensor& value) { return value; });
    const Tensors results = rerun();
    Tensors chosen;
    for (const std::size_t output : outputs) chosen.push_back(results.at(output));
    return chosen;
  }

  Tensors operator()(const Tensors& dys, const Tensors& ys, const Needs& needs) const {
    const std::uint64_t first = next_entry_number();
    Tensors results = replay();
    const auto identity = [](const Tensor& x) { return entry_of(x); };
    const bool same_sources =
        std::ranges::equal(sources_of(results, first), inputs, {}, identity, identity);
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (!same_sources || !repeats(results[k], ys[k])) {
        fail(
            "the function gave another result when it ran again; it must draw only from the "
            "default generator, and what it refers to must not change");
      }
      if (!needs.outputs[k]) results[k] = value_of(results[k]);
    }
    const Gradients found = sweep(
        results, dys,
        {.create_graph = is_recording(), .targets = TensorList(inputs), .stop_at_targets = true});
    Tensors gradients;
    for (const Tensor& input : inputs)
      gradients.push_back(found.contains(input) ? found[input] : Tensor());
    return gradients;
  }
};

}  // namespace

void run_checkpointed(FunctionRef<std::vector<Tensor*>()> run, std::function<Tensors()> rerun) {
  if (recorder.paused || recorder.diagnosing) {
    run();
    return;
  }
  Segment segment{std::move(rerun)};
  const std::uint64_t first = next_entry_number();
  Overlay watcher;
  const std::vector<Tensor*> results = run();
  segment.readings = watcher.first_reads();

  Tensors values;
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (!results[k]->tracked() || entry_of(*results[k])->number < first) continue;
    segment.outputs.push_back(k);
    values.push_back(*results[k]);
  }
  segment.inputs = sources_of(values, first);
  values =
      record_joint("checkpoint", std::move(values), segment.inputs, segment, {.may_omit = true});
  for (std::size_t k = 0; k < values.size(); ++k) *results[segment.outputs[k]] = values[k];
}

}  // namespace spool::detail

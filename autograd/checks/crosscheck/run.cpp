#include <algorithm>

#include <boost/container_hash/hash.hpp>

#include <spool/autograd/checks/crosscheck/run.hpp>
#include <spool/autograd/parameters/cell_access.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/sampling.hpp>

namespace spool::detail::crosschecking {
namespace {

bool is_float(const Tensor& x) { return x.defined() && is_floating(x.dtype()); }

Tensor in_form_of(const Tensor& model, const Tensor& x) {
  return converted(moved(x, model.device()), model.dtype());
}

}  // namespace

/// Notes the ops of a run, and gives them the results of the real one.
class Run::StepTracer final : public Tracer {
 public:
  explicit StepTracer(const Run& run) : run_(run) {}

  std::vector<Step> steps;

 private:
  Call* on_call(Call call, std::span<Tensor> values) override {
    // A run in another dtype, or on another device, needs other conversions.
    is_conversion_ = call.remark == Remark::conversion;
    if (is_conversion_) return nullptr;
    const Key key = key_of(call);
    Step& step = steps.emplace_back(
        Step{std::move(call), key, run_.real_ == nullptr ? CallStack::here() : CallStack()});
    const Step* real = run_.course_ == Course::own ? nullptr : run_.real_->counterpart(step);
    for (std::size_t k = 0; real != nullptr && real->is_reached && k < values.size(); ++k)
      values[k] = in_form_of(values[k], run_.taken(real->values[k]));
    return &step;
  }

  void on_entry(Entry& entry) override {
    keys_[entry.number] = entry.is_leaf()  ? numbered(0)
                          : is_conversion_ ? key_of(entry.edges()[0].input())
                                           : steps.back().key;
    if (!entry.is_leaf()) Tracer::on_entry(entry);
  }

  Key key_of(Entry& entry) {
    const auto [source, position] = source_of(entry);
    return keys_[source->number] + position;
  }

  Key key_of(const Call& call) {
    Key key = std::hash<std::string_view>()(call.op.text);
    boost::hash_combine(key, recorder.paused);
    for (const Tensor& input : call.inputs)
      boost::hash_combine(key, input.tracked() ? key_of(*entry_of(input)) : 0);
    for (const Tensor& value : call.values)
      boost::hash_combine(key, boost::hash_range(value.shape().begin(), value.shape().end()));
    return numbered(key);
  }

  /// Tells calls that are otherwise alike apart, by their order.
  Key numbered(Key key) {
    boost::hash_combine(key, ++occurrences_[key]);
    return key;
  }

  const Run& run_;
  bool is_conversion_ = false;
  /// By the entries' numbers.
  std::map<std::uint64_t, Key> keys_;
  std::map<Key, Size> occurrences_;
};

/// Imitates the rounding of a backward pass.
class Run::GradientNoise final : public Observer {
 public:
  explicit GradientNoise(const Run& run) : run_(run) {}

 private:
  void on_gradient(Entry& /*entry*/, const Edge& /*edge*/, Accumulator& total) override {
    if (run_.perturbation_ == 0 || creates_graph()) return;
    if (Tensor& sum = total.total(); sum.defined()) sum = in_form_of(sum, run_.taken(sum));
  }

  const Run& run_;
};

Run::Run(const Subject& subject) : thread_state_(subject.thread_state) { run(subject); }

Run::Run(const Subject& subject, const Run& real, double perturbation, std::uint64_t seed,
         Course course)
    : real_(&real),
      course_(course),
      perturbation_(perturbation),
      generator_(seed),
      thread_state_(subject.thread_state) {
  thread_state_.device = Device::reference();
  run(subject);
}

void Run::run(const Subject& subject) {
  const std::uint64_t start = next_entry_number();
  StepTracer tracer(*this);
  Tensors inputs;
  for (const Tensor& input : subject.inputs) {
    inputs.push_back(as_leaf(input));
    if (is_float(input))
      leaves_.push_back({fmt::format("input {}", inputs.size() - 1), inputs.back()});
  }
  // A copy from `with_parameters` has values that no overlay sees unless it is given them.
  const auto declared = subject.declared.value_or(Declared()).parameters;
  for (const auto& [path, parameter] : declared) {
    if (cell_of(parameter)->is_substitute())
      cells_.emplace_back(cell_of(parameter), as_leaf(parameter));
  }
  {
    const Rerun again = resumed();
    outputs_ = subject.f(inputs);
    std::ranges::copy(again.cells.first_reads(), std::back_inserter(cells_));
  }
  for (const auto& [cell, value] : cells_) {
    if (!is_float(value)) continue;
    const Entry* identity = cell->identity().leaf();
    leaves_.push_back({path_of(declared, *cell)
                           .value_or(fmt::format("a {} {}", value.shape(),
                                                 identity != nullptr ? "Parameter" : "Buffer")),
                       value});
    if (identity != nullptr) leaves_.back().origin = identity->op.location;
  }

  const std::vector<Entry*> reached = entries_behind(outputs_, start);
  if (!reached.empty() && reached[0]->number < start) {
    fail(
        "crosscheck: the function has captured a tracked {} from {}, which cannot follow it to the "
        "reference; pass that as an input, detach it, or capture its Parameter",
        reached[0]->shape(), to_string(reached[0]->op));
  }
  steps_ = std::move(tracer.steps);
  for (std::size_t position = 0; Step & step : steps_) {
    step.is_reached = step.entry && std::ranges::binary_search(
                                        reached, entry_of(step.entry)->number, {}, &Entry::number);
    positions_[step.key] = position++;
  }
}

const Step* Run::counterpart(const Step& step) const {
  const auto found = positions_.find(step.key);
  return found == positions_.end() ? nullptr : &steps_[found->second];
}

Tensors Run::pulled_back(const Step& step, Tensors dys) const {
  const Rerun again = resumed();
  const FlushDenormals as_in_a_sweep;
  for (Tensor& dy : dys) dy = dy.defined() ? taken(dy) : dy;
  return step.pulled_back(std::move(dys));
}

Gradients Run::swept(const Tensors& seeds, TensorList targets) const {
  const Rerun again = resumed();
  const GradientNoise gradient_noise(*this);
  return sweep(outputs_, seeds, {.retain = true, .targets = targets});
}

Tensor Run::taken(const Tensor& x) const {
  if (real_ == nullptr || !x.defined()) return value_of(x);
  Tensor there = moved(x, Device::reference());
  if (!is_float(x)) return there;
  Tensor wide = converted(there, DType::f64);
  if (perturbation_ == 0) return wide;
  const DefaultDevice here(Device::reference());
  return primitives::multiplied(
      wide, primitives::draw_uniform(x.shape(), DType::f64, generator_,
                                     {.scale = 2 * perturbation_, .shift = 1 - perturbation_}));
}

Tensor Run::as_leaf(const Tensor& x) const { return is_float(x) ? track(taken(x)) : taken(x); }

Rerun Run::resumed() const {
  return Rerun(thread_state_, cells_, [this](const Tensor& x) { return as_leaf(x); });
}

}  // namespace spool::detail::crosschecking

#include <algorithm>

#include <boost/container_hash/hash.hpp>

#include <spool/autograd/crosschecking/run.hpp>
#include <spool/autograd/detail/cell_access.hpp>
#include <spool/autograd/detail/sweep.hpp>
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
class Run::Follower final : public Observer {
 public:
  explicit Follower(const Run& run) : run_(run) {}

  std::vector<Step> steps;

 private:
  void on_remark(Remark remark) override { remark_ = remark; }

  void on_record(const OpName& op, Inputs inputs, std::span<Tensor> values) override {
    const std::optional<Remark> remark = std::exchange(remark_, {});
    // A run in another dtype, or on another device, needs other conversions.
    is_conversion_ = remark == Remark::conversion;
    if (is_conversion_) return;
    Step& step = steps.emplace_back(Step{op,
                                         key_of(op, inputs, values),
                                         {},
                                         Tensors(values.begin(), values.end()),
                                         remark == Remark::free_signs,
                                         run_.real_ == nullptr ? CallStack::here() : CallStack()});
    for (const Tensor* input : inputs) step.inputs.push_back(*input);
    const Step* real = run_.course_ == Course::own ? nullptr : run_.real_->counterpart(step);
    if (real == nullptr || !real->is_reached) return;
    for (std::size_t k = 0; k < values.size(); ++k)
      values[k] = in_form_of(values[k], run_.taken(real->values[k]));
  }

  void on_entry(Entry& entry) override {
    if (entry.is_leaf()) {
      keys_[entry.number] = numbered(0);
    } else if (is_conversion_) {
      keys_[entry.number] = key_of(entry.edges()[0].input());
    } else {
      keys_[entry.number] = steps.back().key;
      steps.back().entry = Shared<Link>::join(&entry);
    }
  }

  Key key_of(Entry& entry) {
    const auto [source, position] = source_of(entry);
    return keys_[source->number] + position;
  }

  Key key_of(const OpName& op, Inputs inputs, std::span<const Tensor> values) {
    Key key = std::hash<std::string_view>()(op.text);
    boost::hash_combine(key, recorder.paused);
    for (const Tensor* input : inputs)
      boost::hash_combine(key, input->tracked() ? key_of(*entry_of(*input)) : 0);
    for (const Tensor& value : values)
      boost::hash_combine(key, boost::hash_range(value.shape().begin(), value.shape().end()));
    return numbered(key);
  }

  /// Tells calls that are otherwise alike apart, by their order.
  Key numbered(Key key) {
    boost::hash_combine(key, ++occurrences_[key]);
    return key;
  }

  const Run& run_;
  std::optional<Remark> remark_;
  bool is_conversion_ = false;
  /// By the entries' numbers.
  std::map<std::uint64_t, Key> keys_;
  std::map<Key, Size> occurrences_;
  Setting<bool> keeping_{recorder.is_followed, true};
};

/// Imitates the rounding of a backward pass.
class Run::Jostler final : public Observer {
 public:
  explicit Jostler(const Run& run) : run_(run) {}

 private:
  void on_gradient(Entry& /*entry*/, const Edge& /*edge*/, Accumulator& total) override {
    if (run_.jostle_ == 0 || creates_graph()) return;
    if (Tensor& sum = total.total(); sum.defined()) sum = in_form_of(sum, run_.taken(sum));
  }

  const Run& run_;
};

Run::Run(const Subject& subject) : circumstances_(subject.circumstances) { run(subject); }

Run::Run(const Subject& subject, const Run& real, double jostle, std::uint64_t seed, Course course)
    : real_(&real),
      course_(course),
      jostle_(jostle),
      generator_(seed),
      circumstances_(subject.circumstances) {
  circumstances_.device = Device::reference();
  run(subject);
}

void Run::run(const Subject& subject) {
  const std::uint64_t start = next_entry_number();
  Follower follower(*this);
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
  steps_ = std::move(follower.steps);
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
  const SweepMode mode(false);
  const kernels::FlushDenormals as_in_a_sweep;
  Entry& entry = *entry_of(step.entry);
  for (std::size_t k = 0; k < dys.size(); ++k) {
    if (dys[k].defined())
      dys[k] = converted(moved(taken(dys[k]), entry.device), widened(step.values[k].dtype()));
  }
  std::map<std::int32_t, Accumulator> totals;
  pull_back(entry, dys, [&](const Edge& edge) {
    return &totals.try_emplace(edge.position, edge.input()).first->second;
  });
  Tensors gradients(step.inputs.size());
  for (auto& [position, total] : totals) gradients[position] = total.total();
  return gradients;
}

Gradients Run::swept(const Tensors& seeds, TensorList targets) const {
  const Rerun again = resumed();
  const Jostler jostler(*this);
  return sweep(outputs_, seeds, {.retain = true, .targets = targets});
}

Tensor Run::taken(const Tensor& x) const {
  if (real_ == nullptr || !x.defined()) return value_of(x);
  Tensor there = moved(x, Device::reference());
  if (!is_float(x)) return there;
  Tensor wide = converted(there, DType::f64);
  if (jostle_ == 0) return wide;
  const DefaultDevice here(Device::reference());
  return primitives::multiplied(
      wide, primitives::draw_uniform(x.shape(), DType::f64, generator_,
                                     {.scale = 2 * jostle_, .shift = 1 - jostle_}));
}

Tensor Run::as_leaf(const Tensor& x) const { return is_float(x) ? track(taken(x)) : taken(x); }

Rerun Run::resumed() const {
  return Rerun(circumstances_, cells_, [this](const Tensor& x) { return as_leaf(x); });
}

}  // namespace spool::detail::crosschecking

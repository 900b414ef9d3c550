#include <algorithm>
#include <list>
#include <ranges>

#include <spool/autograd/checks/crosscheck/report.hpp>
#include <spool/autograd/tape/backward_error.hpp>
#include <spool/tensor/detail/allowances.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/detail/rewording.hpp>
#include <spool/tensor/primitives/sampling.hpp>

namespace spool::detail {
namespace crosschecking {
namespace {

using Part = CrosscheckResult::Part;
using Failure = std::optional<CrosscheckResult>;
/// Some results of a run, of which any may be undefined.
using Reading = FunctionRef<Tensors(const Run&)>;
/// The gradients of each op's results.
using Adjoints = std::map<const Entry*, Tensors>;

constexpr int probe_count = 3;

bool is_coarse(const Tensor& x) {
  return x.defined() && is_floating(x.dtype()) && x.dtype() != DType::f64;
}

DType coarsest_dtype(const Run& run) {
  const auto has_coarse = [&](const Step& step) {
    return step.is_reached && std::ranges::any_of(step.values, is_coarse);
  };
  const bool is_f64 = std::ranges::none_of(run.steps(), has_coarse) &&
                      std::ranges::none_of(run.leaves(), is_coarse, &Leaf::value) &&
                      std::ranges::none_of(run.outputs(), is_coarse);
  return is_f64 ? DType::f64 : DType::f32;
}

Tensors values_in(const Run& run, const Step& step) {
  const Step* own = run.counterpart(step);
  return own == nullptr ? Tensors() : own->values;
}

/// Holds the real run to the exact one: each op's values, the outputs, each op's gradients, and the
/// whole gradients.
class Check {
 public:
  Check(const Subject& subject, const Run& real, const CrosscheckOptions& options)
      : subject_(subject),
        real_(real),
        rounding_{coarsest_dtype(real), options.roundings},
        exact_(naming("crosscheck, in f64 on the reference",
                      [&] { return Run(subject, real, 0, 0); })) {
    for (int seed = 0; seed < probe_count; ++seed)
      unless_refused([&] { probes_.emplace_back(subject, real, rounding_.perturbation(), seed); });
    for (const Step& step : real.steps()) {
      if (step.is_reached) (is_shared(step) ? shared_ : unshared_).push_back(&step);
    }
    Generator generator(0x63726f7373);
    for (const Tensor& output : real.outputs())
      seeds_.push_back(primitives::draw_uniform(output.shape(), DType::f32, generator,
                                                {.scale = 2, .shift = -1}));
  }

  CrosscheckResult verdict() {
    if (Failure failure = in_values()) return *failure;
    if (Failure failure = in_outputs()) return *failure;
    if (Failure failure = in_digits_lost()) return *failure;
    try {
      const Adjoints adjoints = real_adjoints();
      if (Failure failure = in_gradients(adjoints)) return *failure;
      if (Failure failure = in_whole_gradients(adjoints)) return *failure;
      return passed("values and gradients", "");
    } catch (const MissingDerivative& error) {
      return passed("values",
                    fmt::format("\n  but no gradient was checked: {} has none", error.op.text));
    }
  }

 private:
  struct Found {
    int index;
    Tensor result;
    Deviation deviation;
  };

  bool is_shared(const Step& step) const {
    const Step* other = exact_.counterpart(step);
    return other != nullptr && other->is_reached == step.is_reached;
  }
  const Step* first_unshared() const { return unshared_.empty() ? nullptr : unshared_[0]; }

  /// `step` is shared.
  Failure in_value_of(const Step& step) const {
    const auto values = [&](const Run& run) { return values_in(run, step); };
    const auto found = first_deviation(values, [&](std::size_t) {
      return Tolerance{floor_beside(step.inputs), disagreement_at(step), step.has_free_signs()};
    });
    return found ? report_.blaming(step, -1, found->result, found->deviation) : Failure();
  }

  /// The ops before `end` that no gradient reaches. Rounding piles up in them, and may do no harm,
  /// so they are looked at only when something else has departed.
  Failure off_the_tape(const Step* end) const {
    for (const Step& step : real_.steps()) {
      if (&step == end) break;
      if (step.is_reached || !is_shared(step) || !rounding_.explains(disagreement_at(step)))
        continue;
      if (Failure failure = in_value_of(step)) return failure;
    }
    return {};
  }

  Failure in_values() {
    for (const Step* step : shared_) {
      const double disagreement = disagreement_at(*step);
      const bool has_same_inputs = rounding_.explains(disagreement);
      if (has_same_inputs) worst_disagreement_ = std::max(worst_disagreement_, disagreement);
      Failure failure = in_value_of(*step);
      if (!failure) continue;
      // A custom op answers for the ops inside it. One of spool's may have had a wrong mask or
      // index.
      if (has_same_inputs && !is_spools_own(step->op.location.file)) return failure;
      if (Failure earlier = off_the_tape(step)) {
        earlier->report +=
            fmt::format("\n  no gradient reaches it; the next to depart is {}", step->op.text);
        return earlier;
      }
      if (!has_same_inputs)
        failure->report +=
            "\n  an untracked input already differs, so the fault may lie before this op";
      return failure;
    }
    return {};
  }

  Failure in_outputs() const {
    if (!std::ranges::equal(real_.outputs(), exact_.outputs(), {}, &Tensor::shape, &Tensor::shape))
      return Report::failure(Part::value, "the outputs have other shapes in f64 on the reference");
    const auto found = first_deviation(
        [](const Run& run) { return run.outputs(); },
        [&](std::size_t) { return Tolerance{floor_beside(real_.outputs()), worst_disagreement_}; });
    if (!found) return {};
    return off_the_tape(first_unshared())
        .value_or(report_.in_the_end(Part::value, fmt::format("output {}", found->index),
                                     first_unshared(), found->result, found->deviation));
  }

  /// Ops that are each right may lose an output's digits between them, as in `(x + 1e8) - 1e8`.
  /// That shows beside a run that takes only its leaves from the real one.
  Failure in_digits_lost() const {
    const auto has_same_inputs = [&](const Step* step) {
      return rounding_.explains(disagreement_at(*step));
    };
    // A vector whose sign is arbitrary may turn all that follows.
    if (!unshared_.empty() || !std::ranges::all_of(shared_, has_same_inputs) ||
        std::ranges::any_of(shared_, &Step::has_free_signs))
      return {};
    std::list<Run> runs;
    unless_refused([&] { runs.emplace_back(subject_, real_, 0, 0, Run::Course::own); });
    const auto outputs = [](const Run& run) { return run.outputs(); };
    if (runs.empty() || !lost_digits(outputs, runs)) return {};
    for (int seed = 0; seed < probe_count; ++seed) {
      unless_refused([&] {
        runs.emplace_back(subject_, real_, rounding_.perturbation(), seed, Run::Course::own);
      });
    }
    const auto in_output = lost_digits(outputs, runs);
    if (!in_output) return {};
    for (const Step* step : shared_) {
      if (const auto found =
              lost_digits([&](const Run& run) { return values_in(run, *step); }, runs))
        return report_.cancelling(*step, found->result, found->deviation);
    }
    return report_.in_the_end(Part::value, fmt::format("output {}", in_output->index), nullptr,
                              in_output->result, in_output->deviation);
  }

  /// `runs` are an exact one and its probes. A result may be off by a hundredth of its largest
  /// element, or by what rounding does to a sum of numbers like the leaves.
  std::optional<Found> lost_digits(Reading read, const std::list<Run>& runs) const {
    Tensors leaves;
    for (const Leaf& leaf : real_.leaves()) leaves.push_back(leaf.value);
    const Tensors real = read(real_), exact = read(runs.front());
    Size terms = 0;
    for (const Step* step : shared_) terms = std::max(terms, step->values[0].numel());
    for (std::size_t k = 0; k < std::min(real.size(), exact.size()); ++k) {
      if (!is_floating(real[k].dtype()) || real[k].shape() != exact[k].shape()) continue;
      Results results{real[k], exact[k]};
      for (const Run& probe : runs | std::views::drop(1)) {
        if (const Tensors own = read(probe); k < own.size()) results.probes.push_back(own[k]);
      }
      const double floor =
          floor_beside(leaves) *
          (rounding_.allowed_roundings + static_cast<double>(terms) / (exact[k].numel() + 1));
      const Tolerance tolerance{floor + largest_magnitude({exact[k]}) / 100 / rounding_.unit(),
                                worst_disagreement_};
      if (const auto deviation = deviation_of(results, rounding_, tolerance))
        return Found{static_cast<int>(k), real[k], *deviation};
    }
    return {};
  }

  Failure in_gradients(const Adjoints& adjoints) const {
    for (const Step* step : shared_) {
      const auto reached = adjoints.find(entry_of(step->entry));
      if (reached == adjoints.end()) continue;
      const Tensors& dys = reached->second;
      const auto gradients = [&](const Run& run) {
        const Step* own = run.counterpart(*step);
        return own == nullptr || !own->entry ? Tensors() : run.pulled_back(*own, dys);
      };
      const auto found = first_deviation(gradients, [&](std::size_t k) {
        return Tolerance{floor_of_gradient(step->inputs[k], step->values, dys),
                         disagreement_at(*step)};
      });
      if (found) return report_.blaming(*step, found->index, found->result, found->deviation);
    }
    return {};
  }

  /// Every op's rounding piles up in these, so half of the digits of the largest gradient may be
  /// lost. That still shows a gradient that was dropped, or wrongly summed.
  Failure in_whole_gradients(const Adjoints& adjoints) const {
    double largest = 0;
    for (const auto& [entry, dys] : adjoints) largest = std::max(largest, largest_magnitude(dys));
    const auto gradients = [&](const Run& run) {
      Tensors leaves;
      for (const Leaf& leaf : run.leaves()) leaves.push_back(leaf.value);
      const Gradients found = run.swept(seeds_, leaves);
      for (Tensor& leaf : leaves) leaf = found.get_or_zeros(leaf);
      return leaves;
    };
    const auto found = first_deviation(gradients, [&](std::size_t) {
      return Tolerance{largest / std::sqrt(rounding_.unit()), worst_disagreement_};
    });
    if (!found) return {};
    return report_.in_the_end(Part::gradient,
                              "the gradient of " + real_.leaves()[found->index].name,
                              first_unshared(), found->result, found->deviation);
  }

  Adjoints real_adjoints() const {
    Tensors results;
    for (Entry* entry : entries_behind(real_.outputs())) {
      if (entry->kind != Entry::Kind::joint) results.push_back(stand_in_for(*entry));
    }
    const Gradients found = real_.swept(seeds_, results);
    Adjoints adjoints;
    for (const Tensor& result : results) {
      if (!found.contains(result)) continue;
      const auto [source, position] = source_of(*entry_of(result));
      Tensors& dys = adjoints[source];
      dys.resize(std::max(dys.size(), position + 1));
      dys[position] = found[result];
    }
    return adjoints;
  }

  std::optional<Found> first_deviation(Reading read,
                                       FunctionRef<Tolerance(std::size_t)> leeway_of) const {
    const Tensors real = read(real_), exact = read(exact_);
    std::vector<Tensors> probed;
    for (const Run& probe : probes_) unless_refused([&] { probed.push_back(read(probe)); });
    for (std::size_t k = 0; k < std::min(real.size(), exact.size()); ++k) {
      if (!real[k].defined() || !exact[k].defined() || real[k].shape() != exact[k].shape())
        continue;
      Results results{real[k], exact[k]};
      for (const Tensors& probe : probed)
        results.probes.push_back(k < probe.size() ? probe[k] : Tensor());
      if (const auto deviation = deviation_of(results, rounding_, leeway_of(k)))
        return Found{static_cast<int>(k), real[k], *deviation};
    }
    return {};
  }

  /// Of the inputs that no reached op made, and that were therefore not replaced.
  double disagreement_at(const Step& step) const {
    double worst = 0;
    for (std::size_t k = 0; const Tensor& other : exact_.counterpart(step)->inputs) {
      const Tensor& own = step.inputs[k++];
      if (!own.tracked() || entry_of(own)->is_leaf())
        worst = std::max(worst, disagreement_of(own, other));
    }
    return worst;
  }

  /// Jostling may take a function out of its domain. That probe then shows nothing.
  static void unless_refused(const auto& probing) try { probing(); } catch (const Error&) {
    return;
  }

  CrosscheckResult passed(std::string_view what, std::string remarks) const {
    if (!unshared_.empty()) {
      remarks += fmt::format(
          "\n  from {} on, the reference ran other ops, so {} were checked only by their effects",
          unshared_[0]->op.text, unshared_.size());
    }
    const auto stays_coarse = [&](const Step* step) {
      const Step& own = *exact_.counterpart(*step);
      return std::ranges::any_of(own.values, is_coarse) &&
             std::ranges::none_of(own.inputs, is_coarse);
    };
    if (const auto found = std::ranges::find_if(shared_, stays_coarse); found != shared_.end())
      remarks += fmt::format(
          "\n  but {} does not compute in f64 when given that, so it was only compared with itself",
          to_string((*found)->op));
    const std::size_t count = shared_.size() + unshared_.size();
    return {{true, fmt::format("crosscheck passed: the {} of {} op{}, in {} on {}{}", what, count,
                               count == 1 ? "" : "s", rounding_.dtype, real_.outputs()[0].device(),
                               remarks)}};
  }

  const Subject& subject_;
  const Run& real_;
  Rounding rounding_;
  Run exact_;
  std::list<Run> probes_;
  /// The real run's reached steps, by whether the exact run also made them.
  std::vector<const Step*> shared_, unshared_;
  Tensors seeds_;
  double worst_disagreement_ = 0;
  Report report_{real_};
};

bool repeats(const Subject& subject, const Run& first) {
  const auto is_same = [](const Tensor& a, const Tensor& b) {
    return allclose(a, b, {.rtol = 0, .atol = 0, .equal_nan = true}).passed;
  };
  return std::ranges::equal(Run(subject).outputs(), first.outputs(), is_same);
}

}  // namespace
}  // namespace crosschecking

CrosscheckResult check_against_reference(const CrosscheckOptions& options,
                                         const std::function<Tensors(const Tensors&)>& f,
                                         const Tensors& inputs,
                                         const std::optional<Declared>& declared) {
  using namespace crosschecking;
  if (!(options.roundings > 0))
    fail("crosscheck: roundings is {}; it must be positive", options.roundings);
  // A tolerance for bf16 would hide most faults.
  const WithAllowances none({});
  const Subject subject{f, inputs, declared};
  // The runs are the check's own business, and no profiler's or NanGuard's.
  const Setting<Observer*> unwatched(recorder.observer, nullptr);
  const DefaultDevice own_tensors(Device::cpu());
  const Setting<bool> mixing(primitives::mixes_freely, true);
  const Run real(subject);
  if (real.outputs().empty()) fail("crosscheck: nothing to check: the function returns no tensor");
  if (repeats(subject, real)) return Check(subject, real, options).verdict();
  return Report::failure(Part::none,
                         "two runs on the same inputs differ; only the default generator and "
                         "Buffers are restored between runs");
}

}  // namespace spool::detail

spool::CrosscheckResult spool::crosscheck(const CrosscheckOptions& options,
                                          Tensor (*f)(const Tensor&), const Tensor& x) {
  return crosscheck(options, [f](const Tensor& input) { return f(input); }, x);
}

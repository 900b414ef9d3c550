#include <algorithm>
#include <list>

#include <spool/autograd/crosschecking/report.hpp>
#include <spool/autograd/detail/backward_error.hpp>
#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/detail/naming.hpp>
#include <spool/tensor/primitives/sampling.hpp>

namespace spool::detail {
namespace crosschecking {
namespace {

using Part = CrosscheckResult::Part;
using Failure = std::optional<CrosscheckResult>;
/// Some results of a run, of which any may be undefined.
using Reading = FunctionRef<Tensors(const Run&)>;

constexpr int probe_count = 3;

DType coarsest_dtype(const Run& run) {
  const auto is_coarse = [](const Tensor& x) {
    return is_floating(x.dtype()) && x.dtype() != DType::f64;
  };
  const auto has_coarse = [&](const Step& step) {
    return std::ranges::any_of(step.values, is_coarse);
  };
  const bool is_f64 = std::ranges::none_of(run.steps(), has_coarse) &&
                      std::ranges::none_of(run.outputs(), is_coarse);
  return is_f64 ? DType::f64 : DType::f32;
}

double largest_of(const Tensors& tensors) {
  double largest = 0;
  for (const Tensor& x : tensors) largest = std::max(largest, largest_magnitude(x));
  return largest;
}

/// Holds the real run to the exact one: each op's values, the outputs, each op's gradients, and the
/// whole gradients.
class Check {
 public:
  Check(const Subject& subject, const Run& real, const CrosscheckOptions& options)
      : real_(real),
        rounding_{coarsest_dtype(real), options.roundings},
        exact_(naming("crosscheck, in f64 on the reference",
                      [&] { return Run(subject, real, 0, 0); })) {
    for (int seed = 0; seed < probe_count; ++seed)
      unless_refused([&] { probes_.emplace_back(subject, real, rounding_.jostle(), seed); });
    for (const Step& step : real.steps()) {
      if (exact_.counterpart(step) != nullptr) {
        shared_.push_back(&step);
      } else if (first_unshared_ == nullptr) {
        first_unshared_ = &step;
      }
    }
    Generator generator(0x63726f7373);
    for (const Tensor& output : real.outputs())
      seeds_.push_back(primitives::draw_uniform(output.shape(), DType::f32, generator,
                                                {.scale = 2, .shift = -1}));
  }

  CrosscheckResult verdict() {
    if (Failure failure = in_values()) return *failure;
    if (Failure failure = in_outputs()) return *failure;
    try {
      if (Failure failure = in_gradients()) return *failure;
      if (Failure failure = in_whole_gradients()) return *failure;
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
    Departure departure;
  };

  Failure in_values() {
    for (const Step* step : shared_) {
      const auto values = [&](const Run& run) {
        const Step* own = run.counterpart(*step);
        return own == nullptr ? Tensors() : own->values;
      };
      const Leeway leeway{largest_of(step->inputs), disagreement_at(*step), step->has_free_signs};
      worst_disagreement_ = std::max(worst_disagreement_, leeway.disagreement);
      if (const auto found = first_departure(values, leeway))
        return report_.blaming(*step, -1, found->result, found->departure);
    }
    return {};
  }

  Failure in_outputs() const {
    if (!std::ranges::equal(real_.outputs(), exact_.outputs(), {}, &Tensor::shape, &Tensor::shape))
      return Report::failure(Part::value, "the outputs have other shapes in f64 on the reference");
    const auto found = first_departure([](const Run& run) { return run.outputs(); },
                                       {largest_of(real_.outputs()), worst_disagreement_});
    if (!found) return {};
    return report_.in_the_end(Part::value, fmt::format("output {}", found->index), first_unshared_,
                              found->result, found->departure);
  }

  Failure in_gradients() const {
    const std::map<const Entry*, Tensors> adjoints = real_adjoints();
    for (const Step* step : shared_) {
      const auto reached = adjoints.find(entry_of(step->entry));
      if (reached == adjoints.end()) continue;
      const Tensors& dys = reached->second;
      const auto gradients = [&](const Run& run) {
        const Step* own = run.counterpart(*step);
        return own == nullptr ? Tensors() : run.pulled_back(*own, dys);
      };
      if (const auto found = first_departure(gradients, {largest_of(dys), disagreement_at(*step)}))
        return report_.blaming(*step, found->index, found->result, found->departure);
    }
    return {};
  }

  Failure in_whole_gradients() const {
    const auto gradients = [&](const Run& run) {
      Tensors leaves;
      for (const Leaf& leaf : run.leaves()) leaves.push_back(leaf.value);
      const Gradients found = run.swept(seeds_, leaves);
      for (Tensor& leaf : leaves) leaf = found.get_or_zeros(leaf);
      return leaves;
    };
    const auto found = first_departure(gradients, {1, worst_disagreement_});
    if (!found) return {};
    return report_.in_the_end(Part::gradient,
                              "the gradient of " + real_.leaves()[found->index].name,
                              first_unshared_, found->result, found->departure);
  }

  /// The gradients of each op's results, in a real backward pass.
  std::map<const Entry*, Tensors> real_adjoints() const {
    Tensors results;
    for (Entry* entry : entries_behind(real_.outputs())) {
      if (entry->kind != Entry::Kind::joint) results.push_back(stand_in_for(*entry));
    }
    const Gradients found = real_.swept(seeds_, results);
    std::map<const Entry*, Tensors> adjoints;
    for (const Tensor& result : results) {
      if (!found.contains(result)) continue;
      const auto [source, position] = source_of(*entry_of(result));
      Tensors& dys = adjoints[source];
      dys.resize(std::max(dys.size(), position + 1));
      dys[position] = found[result];
    }
    return adjoints;
  }

  std::optional<Found> first_departure(Reading read, const Leeway& leeway) const {
    const Tensors real = read(real_), exact = read(exact_);
    std::vector<Tensors> probed;
    for (const Run& probe : probes_) unless_refused([&] { probed.push_back(read(probe)); });
    for (std::size_t k = 0; k < std::min(real.size(), exact.size()); ++k) {
      if (!real[k].defined() || !exact[k].defined() || real[k].shape() != exact[k].shape())
        continue;
      Results results{real[k], exact[k]};
      for (const Tensors& probe : probed)
        results.probes.push_back(k < probe.size() ? probe[k] : Tensor());
      if (const auto departure = departure_of(results, rounding_, leeway))
        return Found{static_cast<int>(k), real[k], *departure};
    }
    return {};
  }

  /// Of the inputs that no op made, and that were therefore not replaced.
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
    if (first_unshared_ != nullptr) {
      remarks += fmt::format(
          "\n  from {} on, the reference ran other ops, so {} were checked only by their effects",
          first_unshared_->op.text, real_.steps().size() - shared_.size());
    }
    const std::size_t count = real_.steps().size();
    return {{true, fmt::format("crosscheck passed: the {} of {} op{}, in {} on {}{}", what, count,
                               count == 1 ? "" : "s", rounding_.dtype, real_.outputs()[0].device(),
                               remarks)}};
  }

  const Run& real_;
  Rounding rounding_;
  Run exact_;
  std::list<Run> probes_;
  /// The real steps that the exact run also made, and the first that it did not.
  std::vector<const Step*> shared_;
  const Step* first_unshared_ = nullptr;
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
  const Subject subject{f, inputs, declared};
  // The runs are the check's own business, and no profiler's or NanGuard's.
  const Setting<Observer*> unwatched(recorder.observer, nullptr);
  const DefaultDevice own_tensors(Device::cpu());
  const Run real(subject);
  if (real.outputs().empty()) fail("crosscheck: nothing to check: the function returns no tensor");
  if (repeats(subject, real)) return Check(subject, real, options).verdict();
  return Report::failure(Part::none,
                         "two runs on the same inputs differ; only the default generator and "
                         "Buffers are restored between runs");
}

}  // namespace spool::detail

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_set>

#include <spool/autograd/checks/gradcheck/blame.hpp>
#include <spool/autograd/checks/gradcheck/compare.hpp>
#include <spool/autograd/checks/gradcheck/tangent_rules.hpp>
#include <spool/autograd/gradcheck.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/parameters/cell_access.hpp>
#include <spool/autograd/parameters/rerun.hpp>
#include <spool/autograd/tape/batching.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail {
namespace {

using Cause = GradcheckResult::Cause;
using Function = std::function<Tensors(const Tensors&)>;

/// Each order costs several times as much as the one before it.
constexpr int highest_order = 6;

Tensor widened(const Tensor& x) {
  return converted(x, is_floating(x.dtype()) ? DType::f64 : x.dtype());
}

GradcheckResult failure(Cause cause, const std::string& explanation) {
  GradcheckResult result{{false, "gradcheck failed\n  " + explanation}};
  result.cause = cause;
  return result;
}

/// The user's function as a pure one: each run has the same generator, and its own f64 copy of the
/// cells.
class PureFunction {
 public:
  PureFunction(const Function& f, const Tensors& inputs, const ThreadState& thread_state)
      : f_(f), thread_state_(thread_state) {
    for (const Tensor& input : inputs) {
      inputs_.push_back(widened(input));
      if (!is_floating(input.dtype())) continue;
      problem_.variables.push_back({fmt::format("input {}", inputs_.size() - 1), inputs_.back()});
    }
  }

  /// Runs it to learn its parameters and outputs. Returns a failure if it cannot be checked.
  std::optional<GradcheckResult> explore(const std::optional<Declared>& declared) {
    // A copy from `with_parameters` has values that no overlay sees unless it is given them.
    for (const Declared own = declared.value_or(Declared());
         const auto& [path, parameter] : own.parameters) {
      if (cell_of(parameter)->is_substitute()) add_variable(path, cell_of(parameter), parameter);
    }
    const std::uint64_t start = next_entry_number();
    std::vector<Overlay::Reading> reads;
    const Tensors outputs = run(problem_.leaves(), &reads);
    for (const auto& [cell, value] : reads) {
      hides_state |=
          declared && !cell->identity() && std::ranges::count(declared->cells, cell.get()) == 0;
      if (!cell->identity().trainable()) continue;
      const std::optional<std::string> path = declared ? path_of(declared->parameters, *cell)
                                                       : fmt::format("parameter {}", cells_.size());
      if (!path) return undeclared(*cell->identity().leaf());
      add_variable(*path, cell, value);
    }
    for (const Entry* entry : entries_behind(outputs, start)) {
      if (declared && entry->number < start) return undeclared(*entry);
    }
    if (problem_.variables.empty() || outputs.empty()) {
      fail("gradcheck: nothing to check: the function has no float {}",
           outputs.empty() ? "output" : "input and no parameter");
    }
    for (const Tensor& output : outputs) {
      problem_.outputs.push_back(
          {fmt::format("output {}", problem_.outputs.size()), output.shape()});
    }
    problem_.evaluate = [this](const Tensors& variables) { return joined_outputs(run(variables)); };
    problem_.cells_at = [this](const Tensors& variables) {
      return std::make_unique<Overlay>(cells_at(variables), in_f64);
    };

    const Tensor value = joined_outputs(outputs);
    if (const Size position = primitives::find_nan(value); position >= 0) {
      return failure(
          Cause::unusable_function,
          problem_.describe_output(position) + " is NaN; a NanGuard names the op that makes it");
    }
    const auto has_finite = [](const Tensor& output) { return any(isfinite(output)).item() != 0; };
    if (value.numel() > 0 && std::ranges::none_of(outputs, has_finite))
      return failure(Cause::unusable_function, "every output is infinite");
    const Tensor again = problem_.evaluate(problem_.leaves());
    if (!allclose(again, value, {.rtol = 0, .atol = 1e-9 * largest_of(value)})) {
      return failure(Cause::unusable_function,
                     "two runs on the same inputs differ; only the default generator and Buffers "
                     "are restored between runs");
    }
    return std::nullopt;
  }

  const Problem& problem() const { return problem_; }

  /// The module reads a Buffer or a Mode that it does not declare.
  bool hides_state = false;

 private:
  void add_variable(const std::string& path, const std::shared_ptr<Cell>& cell,
                    const Tensor& value) {
    cells_.push_back(cell);
    problem_.variables.push_back({path, widened(value)});
  }

  static GradcheckResult undeclared(const Entry& entry) {
    GradcheckResult result = failure(Cause::undeclared_parameter,
                                     fmt::format("undeclared parameter: the module uses a tracked "
                                                 "{} from {} that its visit() leaves out;\n"
                                                 "    it would never be trained or saved: make it "
                                                 "a Parameter, and list it in SPOOL_FIELDS",
                                                 entry.shape(), to_string(entry.op)));
    result.location = entry.op.location;
    return result;
  }

  /// While the parameters are still to be found, each is tracked as it is read.
  static Tensor in_f64(const Tensor& x) { return x.tracked() ? track(widened(x)) : widened(x); }

  std::vector<Overlay::Reading> cells_at(const Tensors& variables) const {
    auto next = variables.begin() + std::ranges::count_if(inputs_, [](const Tensor& x) {
                  return is_floating(x.dtype());
                });
    std::vector<Overlay::Reading> parameters;
    parameters.reserve(cells_.size());
    for (const auto& cell : cells_) parameters.emplace_back(cell, *next++);
    return parameters;
  }

  /// The float outputs.
  Tensors run(const Tensors& variables, std::vector<Overlay::Reading>* reads = nullptr) const {
    auto next = variables.begin();
    Tensors inputs = inputs_;
    for (Tensor& input : inputs) {
      if (is_floating(input.dtype())) input = *next++;
    }
    const Rerun again(thread_state_, cells_at(variables), in_f64);
    // A checkpoint would take the leaves that `in_f64` makes for its own.
    const Setting<bool> followed(recorder.is_followed, recorder.is_followed || reads != nullptr);
    Tensors outputs = f_(inputs);
    if (reads != nullptr) *reads = again.cells.first_reads();
    std::erase_if(outputs, [](const Tensor& output) { return !is_floating(output.dtype()); });
    return outputs;
  }

  const Function& f_;
  ThreadState thread_state_;
  Tensors inputs_;
  std::vector<std::shared_ptr<Cell>> cells_;
  Problem problem_;
};

GradcheckResult blamed(const Finding& finding, const std::string& details) {
  GradcheckResult result = failure(finding.cause, finding.explanation + details);
  result.op = finding.op.text;
  result.location = finding.op.location;
  result.input = finding.input;
  return result;
}

/// The op that first gave each dtype, among those that a gradient passes through.
std::map<DType, OpName> dtypes_on_the_way(const Trace& run) {
  const std::vector<Entry*> entries = entries_behind({run.result}, 0);
  const std::unordered_set<const Entry*> reached(entries.begin(), entries.end());
  std::map<DType, OpName> makers;
  for (const Call& call : run.calls) {
    if (!reached.contains(entry_of(call.entry))) continue;
    for (const Tensor& value : call.values) makers.try_emplace(value.dtype(), call.op);
  }
  return makers;
}

/// Only this thread reads the copies of the Parameters, so only its uses of them can be varied.
std::optional<GradcheckResult> parameter_on_another_thread(const Trace& run) {
  for (Entry* entry : run.on_other_threads) {
    for (const Edge& edge : entry->edges()) {
      if (edge.input().kind != Entry::Kind::parameter) continue;
      return failure(Cause::unusable_function,
                     fmt::format("{} runs on another thread, where the {} {} cannot be varied;\n"
                                 "    read its value() on this thread, and pass that to the other",
                                 entry->op.text, edge.input().shape(), to_string(edge.input().op)));
    }
  }
  return std::nullopt;
}

/// Rounding to f32 may hide a whole branch from the differences, so each op is also checked alone.
/// A hook may be right only as a part of the whole.
std::optional<Finding> fault_behind_f32(const Problem& problem, const Trace& run, double step,
                                        Generator& generator) {
  const auto is_hook = [](const Call& call) { return call.op.text == std::string_view("hook"); };
  if (!problem.rounds_to_f32 || std::ranges::any_of(run.calls, is_hook)) return std::nullopt;
  const auto finding = find_blame(problem, Resolution(std::max(step, 1e-3)), false, generator);
  const bool is_fault =
      finding && (finding->cause == Cause::wrong_backward || finding->cause == Cause::cut_graph);
  return is_fault ? finding : std::nullopt;
}

GradcheckResult explain(const Problem& problem, const std::string& output,
                        const GradcheckResult::Mismatch& worst, int order,
                        const Resolution& resolution, Generator& generator) {
  const std::string details =
      fmt::format("\n  worst mismatch{}: d({}) / d({} {})\n    analytic {:.9g}, numeric {:.9g}",
                  order == 1 ? "" : fmt::format(" at order {}", order), output, worst.path,
                  worst.index, worst.analytic, worst.numeric);
  const std::optional<Finding> finding =
      find_blame(problem, resolution, std::isnan(worst.analytic), generator);
  GradcheckResult result = finding
                               ? blamed(*finding, details)
                               : failure(Cause::unknown,
                                         "no one op is to blame: the function may branch on its "
                                         "values, run ops on another thread,\n"
                                         "    or round to f32, which needs {.step = 1e-3}" +
                                             details);
  result.mismatch = worst;
  return result;
}

/// Inside a `vmap`: the first failure, or else the last example's verdict.
GradcheckResult check_each_example(const GradcheckOptions& options, const Function& f,
                                   const Tensors& inputs, const std::optional<Declared>& declared,
                                   const Level& level) {
  GradcheckResult result{{true, "gradcheck passed: there is no example"}};
  for (Size example = 0; example < level.size && result.passed; ++example)
    result = check_gradients(options, f, example_of(inputs, level, example), declared);
  return result;
}

}  // namespace

GradcheckResult check_gradients(const GradcheckOptions& options, const Function& f,
                                const Tensors& inputs, const std::optional<Declared>& declared) {
  if (options.order < 1 || !(options.tolerance > 0)) {
    fail("gradcheck: the order is {} and the tolerance {}; both must be positive", options.order,
         options.tolerance);
  }
  if (options.order > highest_order)
    fail("gradcheck: the order is {}; it must be at most {}", options.order, highest_order);
  if (!(options.step > 0 && options.step < 1))
    fail("gradcheck: the step is {}; it must be between 0 and 1", options.step);
  if (const auto found = std::ranges::find_if(inputs, batch_in); found != inputs.end())
    return check_each_example(options, f, inputs, declared, batch_in(*found)->level);
  const auto outside_vmap = OpenLevels::none();
  const EnableGrad recording;
  const DefaultDType in_double(DType::f64);
  const ThreadState thread_state;
  // What is made on the CPU can join a tensor on any device.
  const DefaultDevice own_tensors(Device::cpu());
  const Setting<bool> mixing(primitives::mixes_freely, true);
  // Inputs drawn under the usual seeds must not be the directions in which they are checked.
  Generator generator(0x67726164636865);
  try {
    PureFunction pure(f, inputs, thread_state);
    if (auto refusal = pure.explore(declared)) return *refusal;
    // From here on, steps may leave the function's domain; that is no NaN for a guard to report.
    const Setting<Observer*> unwatched(recorder.observer, nullptr);
    Problem problem = pure.problem();
    const Trace run = trace(problem);
    if (auto refusal = parameter_on_another_thread(run)) return *refusal;
    for (const auto& [dtype, op] : dtypes_on_the_way(run)) {
      if (is_narrow(dtype)) return blamed(rounded_to_16_bits(op), "");
      problem.rounds_to_f32 |= dtype == DType::f32;
    }
    std::string report = "gradcheck passed";
    for (int order = 1; order <= options.order; ++order) {
      if (order > 1) problem = problem.differentiated(generator);
      const Comparison comparison = compare_derivatives(problem, options, generator);
      if (comparison.mismatch)
        return explain(problem, comparison.output, *comparison.mismatch, order,
                       Resolution(options.step), generator);
      if (comparison.is_drowned && order == 1) {
        return failure(
            Cause::unusable_function,
            "the outputs are so large beside their gradients that rounding would hide a wrong "
            "one;\n"
            "    leave out any large constant, or check where the function is not saturated");
      }
      if (const auto finding = fault_behind_f32(problem, run, options.step, generator))
        return blamed(*finding, "");
      report += (order == 1 ? ": " : fmt::format("; order {}: ", order)) + comparison.method;
    }
    const double tolerance = std::max(options.tolerance, problem.rounds_to_f32 ? 1e-4 : 0);
    if (const auto finding = find_wrong_tangent(pure.problem(), run, tolerance, generator))
      return blamed(*finding, "");
    if (pure.hides_state) {
      report +=
          "\n  but the module uses a Dropout, Buffer or Mode that SPOOL_FIELDS leaves out;\n"
          "    set_training, clone and save will never reach it";
    }
    return {{true, report}};
  } catch (const MissingDerivative& error) {
    return blamed(
        {Cause::cut_graph, error.op, error.input, std::string("cut graph in ") + error.message()},
        "");
  } catch (const BackwardError& error) {
    return blamed({Cause::wrong_backward, error.op, error.input, error.message()}, "");
  }
}

}  // namespace spool::detail

spool::GradcheckResult spool::gradcheck(const GradcheckOptions& options, Tensor (*f)(const Tensor&),
                                        const Tensor& x) {
  return gradcheck(options, [f](const Tensor& input) { return f(input); }, x);
}

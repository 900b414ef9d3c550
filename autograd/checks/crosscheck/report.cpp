#include <algorithm>

#include <fmt/ranges.h>

#include <spool/autograd/checks/crosscheck/report.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/layout/shapes.hpp>

namespace spool::detail::crosschecking {
namespace {

std::string describe(const Tensor& result, const Deviation& deviation) {
  return fmt::format(
      "\n  {} of {} elements depart; the worst is {}\n    {:.9g} in {} on {}, {:.9g} in f64 on the "
      "reference; rounding explains {:.2g}",
      deviation.count, result.numel(), position_of(deviation.position, result.shape()),
      deviation.real, result.dtype(), result.device(), deviation.exact, deviation.allowed);
}

}  // namespace

CrosscheckResult Report::blaming(const Step& step, int input, const Tensor& result,
                                 const Deviation& deviation) const {
  CrosscheckResult blamed =
      input < 0 ? failure(Part::value, fmt::format("wrong value in {}", step.op.text))
                : failure(Part::gradient, fmt::format("wrong gradient in {}, for its input {}",
                                                      step.op.text, input));
  blamed.input = input;
  locate(step, blamed);
  blamed.report += describe(result, deviation);
  return blamed;
}

CrosscheckResult Report::cancelling(const Step& step, const Tensor& result,
                                    const Deviation& deviation) const {
  CrosscheckResult blamed = failure(
      Part::value,
      fmt::format("digits are lost in {}: each op is right, but this one magnifies the rounding of "
                  "those before it",
                  step.op.text));
  locate(step, blamed);
  blamed.report += describe(result, deviation);
  return blamed;
}

CrosscheckResult Report::in_the_end(Part part, std::string_view what, const Step* suspect,
                                    const Tensor& result, const Deviation& deviation) const {
  CrosscheckResult blamed = failure(part, fmt::format("{} departs, ", what));
  if (suspect != nullptr) {
    blamed.report +=
        fmt::format("from {} on, which the reference's run does not call", suspect->op.text);
    locate(*suspect, blamed);
  } else {
    blamed.report +=
        part == Part::value ? "by work that is not on the tape" : "though no one op's does";
  }
  blamed.report += describe(result, deviation);
  return blamed;
}

CrosscheckResult Report::failure(Part part, std::string_view explanation) {
  return {{false, fmt::format("crosscheck failed\n  {}", explanation)}, part};
}

void Report::locate(const Step& step, CrosscheckResult& result) const {
  std::vector<std::string> inputs;
  for (const Tensor& input : step.inputs) {
    if (input.defined()) inputs.push_back(fmt::format("{} {}", input.dtype(), input.shape()));
  }
  result.op = step.op.text;
  result.report += fmt::format("\n    of {}", fmt::join(inputs, ", "));

  std::vector<Location> places;
  const auto add = [&](std::string_view words, Location place) {
    result.report += fmt::format("\n    {} {}", words, describe_place(place));
    places.push_back(place);
  };
  if (!is_spools_own(step.op.location.file)) {
    add("recorded at", step.op.location);
  } else if (const auto line = step.stack.users_line(outside_)) {
    add("called from", *line);
  }
  if (const Leaf* parameter = nearest_parameter(step))
    add(fmt::format("its nearest parameter is {}, made at", parameter->name),
        parameter->origin.value());
  if (places.empty())
    result.report += "\n    if a line of yours called it, compile that with -g to see which";
  result.location = places.empty() ? step.op.location : places[0];
}

/// The last that was read, of those on which the op depends.
const Leaf* Report::nearest_parameter(const Step& step) const {
  const std::vector<Entry*> behind = entries_behind(step.inputs);
  const Leaf* nearest = nullptr;
  for (const Leaf& leaf : real_.leaves()) {
    if (leaf.origin && std::ranges::count(behind, entry_of(leaf.value)) > 0) nearest = &leaf;
  }
  return nearest;
}

}  // namespace spool::detail::crosschecking

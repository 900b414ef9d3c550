#include <algorithm>
#include <unordered_set>

#include <spool/autograd/checks/gradcheck/trace.hpp>
#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {
namespace {

class Stepper final : public Tracer {
 public:
  Stepper(std::vector<Call>& calls, const Trace* first, const Directions& directions, double step)
      : calls_(calls), first_(first), directions_(directions), step_(step) {}

 private:
  Call* on_call(Call call, std::span<Tensor> values) override {
    // What is not recorded, such as a solver, may take as many steps as it likes.
    if (recorder.paused) return nullptr;
    const std::size_t index = calls_.size();
    if (first_ != nullptr &&
        (index >= first_->calls.size() || first_->calls[index].op.text != call.op.text ||
         !std::ranges::equal(values, first_->calls[index].values, {}, &Tensor::shape,
                             &Tensor::shape)))
      fail("the function took another branch");
    for (std::size_t k = 0; index < directions_.calls.size() && k < directions_.calls[index].size();
         ++k) {
      if (const Tensor& direction = directions_.calls[index][k]; direction.defined())
        values[k] =
            converted(first_->calls[index].values[k] + step_ * direction, values[k].dtype());
    }
    return &calls_.emplace_back(std::move(call));
  }

  std::vector<Call>& calls_;
  const Trace* first_;
  const Directions& directions_;
  double step_;
  Setting<bool> cutting_{recorder.records_cuts, true};
};

Trace run(const Problem& problem, const Trace* first, const Directions& directions, double step) {
  Trace trace{.leaves = problem.leaves(directions.variables, step)};
  Stepper stepper(trace.calls, first, directions, step);
  trace.result = problem.evaluate(trace.leaves);
  if (first != nullptr && trace.calls.size() != first->calls.size())
    fail("the function took another branch");
  return trace;
}

}  // namespace

Trace trace(const Problem& problem) {
  const std::uint64_t start = next_entry_number();
  Trace first = run(problem, nullptr, {}, 0);
  std::unordered_set<const Entry*> own;
  for (const Call& call : first.calls) own.insert(entry_of(call.entry));
  for (Entry* entry : entries_behind({first.result}, start)) {
    if (entry->number >= start && entry->is_op() && !own.contains(entry))
      first.on_other_threads.push_back(entry);
  }
  return first;
}

Trace retrace(const Problem& problem, const Trace& first, const Directions& directions,
              double step) {
  return run(problem, &first, directions, step);
}

}  // namespace spool::detail

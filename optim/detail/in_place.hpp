#pragma once

#include <cfloat>

#include <spool/autograd/parameters/cell.hpp>
#include <spool/optim/detail/pending_writes.hpp>
#include <spool/optim/optimizer.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/map.hpp>

namespace spool::detail {

/// Plans one parameter's update by a fused formula.
class InPlace {
 public:
  InPlace(UpdateJob& job, PendingWrites& writes) : job_(job), writes_(writes) {}

  /// Counts this parameter's updates, from 1.
  Size step() const { return job_.state->steps + 1; }

  /// A positive `epsilon` that the parameter's dtype does not round to zero.
  double kept_positive(double epsilon) const {
    return epsilon > 0 && job_.cell->dtype() == DType::f32 ? std::max<double>(epsilon, FLT_MIN)
                                                           : epsilon;
  }

  /// `formula(value, gradient, state...)` returns the next `{value, state...}`, and is copied.
  /// `Slots` number the state tensors that it takes, from 0, and a new one is filled with `first`.
  template <std::size_t... Slots>
  void apply(const auto& formula, [[maybe_unused]] double first = 0) {
    (prepare_state(Slots, first), ...);
    job_.cell->unshare();
    fusion::compute(std::array{&job_.gradient.values});
    // A strided gradient would need room to pass through.
    if (Tensor& values = job_.gradient.values; !layout::is_dense(array_of(values)))
      values = primitives::copied(values);
    job_.gradient.rows.defined() ? plan_sparse<Slots...>(formula) : plan_dense<Slots...>(formula);
  }

  /// Whether the formula changes anything where the gradient is zero.
  bool moves_without_gradient = true;

 private:
  void prepare_state(std::size_t slot, double first) const {
    const Cell& cell = *job_.cell;
    Tensors& state = job_.state->tensors;
    state.resize(std::max(state.size(), slot + 1));
    Tensor& x = state[slot];
    if (!x.defined()) x = full_like(cell.value(), first);
    if (x.dtype() != cell.dtype() || x.device() != cell.device())
      x = moved(converted(x, cell.dtype()), cell.device());
    primitives::make_writable(x);
  }

  static void step_over(const auto& formula, const Tensor& gradient, Tensor& value,
                        auto&... state) {
    primitives::map_into(formula, std::array{&value, &state...}, value, gradient, state...);
  }

  template <std::size_t... Slots>
  void plan_dense(const auto& formula) {
    writes_.add([formula, &job = job_] {
      job.cell->overwrite([&](Tensor& value) {
        step_over(formula, job.gradient.values, value, job.state->tensors[Slots]...);
      });
      ++job.state->steps;
    });
  }

  /// The rows that have a gradient are stepped aside, and the others in place with none. A row that
  /// is listed twice has its gradient the last time, which is the one that `put_rows` keeps.
  template <std::size_t... Slots>
  void plan_sparse(const auto& formula) {
    const auto rows_of = [&](const Tensor& x) {
      return primitives::take(x, 0, job_.gradient.rows);
    };
    std::array picked{rows_of(job_.cell->value()), rows_of(job_.state->tensors[Slots])...};
    step_over(formula, job_.gradient.values, picked[0], picked[1 + Slots]...);
    writes_.add([formula, picked, coasts = moves_without_gradient, &job = job_] {
      [[maybe_unused]] Tensors& state = job.state->tensors;
      const auto coast = [formula](auto p, auto... own) {
        return formula(p, decltype(p)(0), own...);
      };
      job.cell->overwrite([&](Tensor& value) {
        if (coasts)
          primitives::map_into(coast, std::array{&value, &state[Slots]...}, value, state[Slots]...);
        primitives::put_rows(value, job.gradient.rows, picked[0]);
      });
      (primitives::put_rows(state[Slots], job.gradient.rows, picked[1 + Slots]), ...);
      ++job.state->steps;
    });
  }

  UpdateJob& job_;
  PendingWrites& writes_;
};

/// Calls `plan(update, options)` for each job, and then changes them all.
void update_in_place(std::span<UpdateJob> jobs, const auto& options_for, const auto& plan) {
  PendingWrites writes(jobs.size());
  for (UpdateJob& job : jobs) {
    InPlace update(job, writes);
    plan(update, options_for(job));
  }
  writes.run();
}

}  // namespace spool::detail

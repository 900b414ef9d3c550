#pragma once

#include <spool/autograd/detail/cell.hpp>
#include <spool/optim/optimizer.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/kernels/copy.hpp>
#include <spool/tensor/kernels/indexing.hpp>
#include <spool/tensor/kernels/map.hpp>
#include <spool/tensor/kernels/views.hpp>

namespace spool::detail {

/// One parameter's update by a fused formula, which is planned and then run.
class InPlace {
 public:
  explicit InPlace(UpdateJob& job) : job_(&job) {}

  /// Counts this parameter's updates, from 1.
  Size step() const { return job_->state->steps + 1; }

  /// `formula(value, gradient, state...)` returns the next `{value, state...}`. `Slots` number
  /// the state tensors that it takes, from 0, and a new one is filled with `first`.
  template <std::size_t... Slots, class Formula>
  void apply(const Formula& formula, [[maybe_unused]] double first = 0) {
    Cell& cell = *job_->cell;
    Tensors& state = job_->state->tensors;
    Tensor &values = job_->gradient.values, &rows = job_->gradient.rows;
    if (!is_ready_) {
      (prepare_state(Slots, first), ...);
      if (!kernels::is_exclusive(cell.value)) cell.store(kernels::copied(cell.value));
      // A strided gradient would need room to pass through.
      if (!array_of(values).contiguous) values = packed(values);
      if (rows.defined())
        picked_ = {kernels::take(cell.value, 0, rows), kernels::take(state[Slots], 0, rows)...};
      return;
    }
    kernels::make_writable(cell.value);
    cell.changed_at = next_entry_number();
    const auto run = [&](const Tensor& value, const auto&... own) {
      kernels::map_into<1 + sizeof...(Slots)>(
          formula, std::array<const Tensor*, 3 + 2 * sizeof...(Slots)>{&value, &own..., &value,
                                                                       &values, &own...});
    };
    if (!rows.defined()) {
      run(cell.value, state[Slots]...);
    } else {
      // The rows that have a gradient are stepped aside, and the others in place with none.
      run(picked_[0], picked_[1 + Slots]...);
      const auto coast = [formula](auto value, auto... own) {
        return formula(value, decltype(value)(0), own...);
      };
      if (moves_without_gradient) {
        kernels::map_into<1 + sizeof...(Slots)>(
            coast, std::array<const Tensor*, 2 + 2 * sizeof...(Slots)>{
                       &cell.value, &state[Slots]..., &cell.value, &state[Slots]...});
      }
      kernels::put_rows(cell.value, rows, picked_[0]);
      (kernels::put_rows(state[Slots], rows, picked_[1 + Slots]), ...);
    }
    ++job_->state->steps;
  }

  /// Calls `body(update, options)` twice for each job: first to check and to allocate, which may
  /// throw but changes no value, and then to write.
  static void run_all(std::span<UpdateJob> jobs, const auto& options_for, const auto& body) {
    pool::Vector<std::pair<InPlace, decltype(options_for(jobs[0]))>> updates;
    updates.reserve(jobs.size());
    for (UpdateJob& job : jobs) {
      auto& [update, options] = updates.emplace_back(InPlace(job), options_for(job));
      body(update, options);
    }
    for (auto& [update, options] : updates) {
      update.is_ready_ = true;
      body(update, options);
    }
  }

  /// Whether the formula changes anything where the gradient is zero.
  bool moves_without_gradient = true;

 private:
  void prepare_state(std::size_t slot, double first) const {
    Tensors& state = job_->state->tensors;
    state.resize(std::max(state.size(), slot + 1));
    Tensor& x = state[slot];
    if (!x.defined()) x = full_like(job_->cell->value, first);
    if (x.dtype() != job_->cell->dtype) x = converted(x, job_->cell->dtype);
    kernels::make_writable(x);
  }

  UpdateJob* job_;
  /// For a sparse gradient, its rows of the value and of each state tensor.
  pool::Vector<Tensor> picked_;
  bool is_ready_ = false;
};

}  // namespace spool::detail

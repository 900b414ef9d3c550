#include <map>

#include <spool/solvers/detail/adjoint.hpp>
#include <spool/solvers/detail/derivative_control.hpp>

namespace spool::solvers {

using detail::fail;
using detail::Tensors;
using detail::value_of;
using namespace detail::solving;

namespace {

/// Chooses the steps, and takes them.
class Integrator {
 public:
  /// `keep(step, end)` is told of each step that is taken, and returns the state to go on from.
  using Keeper = detail::FunctionRef<Tensor(const Step&, const Tensor&)>;

  Integrator(const CheckedDynamics& f, const Tensor& start, const Tensor& times,
             const OdeOptions& options)
      : f_(f),
        y_(start),
        times_(times),
        options_(options),
        rtol_(std::max(options.rtol.value_or(start.dtype() == DType::f64 ? 1e-8 : 1e-5),
                       epsilon_of(start))),
        atol_(options.atol.value_or(rtol_ / 100)),
        derivatives_(f, 3 * rtol_, distance(0, -1)) {}

  /// Returns the state at the end of one interval.
  Tensor cross(Size index, Keeper keep) {
    const Interval interval(times_, index, y_.dtype());
    const double length = distance(index, index + 1);
    if (stride_ == 0) stride_ = length / 100;
    Tensor slope;
    Step step{index, 0, 0};
    for (Size tries = 0; step.from < 1; ++tries) {
      const double allowed = std::min({stride_, derivatives_.longest_step(), options_.max_step});
      // A sliver is not left for last.
      step.to = (1 - step.from) * length > 1.01 * allowed ? step.from + allowed / length : 1;
      if (tries == options_.max_steps ||
          step.to - step.from < 16 * DBL_EPSILON * (step.from + 1e-30))
        give_up(interval, step, tries);
      Stages stages(f_, interval, step, y_, slope);
      const Tensor next_slope = stages.finish();
      const double taken = (step.to - step.from) * length;
      error_ = error_of(stages);
      // A step that was cut short says little against a longer one.
      const double growth = growth_for(error_);
      stride_ = growth >= 1 ? std::max(stride_, growth * taken) : growth * taken;
      has_derivatives_ |= stages.end().tracked();
      if (!(error_ <= 1) || (has_derivatives_ && !derivatives_.accepts(interval, step, taken, y_)))
        continue;
      y_ = keep(step, stages.end());
      slope = y_.tracked() ? next_slope : value_of(next_slope);
      step.from = step.to;
    }
    return y_;
  }

 private:
  /// Between two of the times.
  double distance(Size from, Size to) const {
    const Searching searching;
    return worst_of(abs(times_[to] - times_[from]));
  }

  /// In units of what is allowed. It is NaN if the next state is not finite.
  double error_of(const Stages& stages) const {
    const Searching searching;
    const Tensor allowed = atol_ + rtol_ * maximum(abs(y_), abs(stages.end()));
    return worst_of(quotient(abs(stages.error()), allowed) + 0 * stages.end());
  }

  [[noreturn]] void give_up(const Interval& interval, const Step& step, Size tries) const {
    const Searching searching;
    fail("odeint: it did not converge: at t = {:.6g} the largest element is {:.3g}, and {}",
         worst_of(interval.time_at(step.from)), worst_of(abs(y_)),
         tries == options_.max_steps
             ? fmt::format("{} steps have not reached the next time; the equation may be stiff, or "
                           "need a larger max_steps",
                           tries)
         : std::isfinite(error_)
             ? "no step is short enough for the tolerances; the solution may blow up here"
             : "the function or the next state is not finite");
  }

  const CheckedDynamics& f_;
  Tensor y_;
  const Tensor& times_;
  const OdeOptions& options_;
  double rtol_, atol_;
  DerivativeControl derivatives_;
  /// The length of time that the next step should cover; 0 until that is known.
  double stride_ = 0;
  double error_ = 0;
  bool has_derivatives_ = false;
};

Tensor integrated(const CheckedDynamics& f, const Tensor& start, const Tensor& times,
                  const OdeOptions& options, Integrator::Keeper keep) {
  Integrator integrator(f, start, times, options);
  Tensors states{start};
  for (Size index = 0; index + 1 < times.numel(); ++index)
    states.push_back(integrator.cross(index, keep));
  return stack(states);
}

/// Records each step only to learn what it reads, and puts them all on the tape as one op.
Tensor integrated_without_tape(const CheckedDynamics& f, const Tensor& start, const Tensor& times,
                               const OdeOptions& options) {
  const auto run = std::make_shared<Trajectory>(f, start, times);
  const std::uint64_t first = detail::next_entry_number();
  detail::Overlay watcher;
  std::map<std::uint64_t, Tensor> sources;
  std::vector<const detail::Entry*> stale;
  const auto keep = [&](const Step& step, const Tensor& end) {
    run->steps.push_back(step);
    for (detail::Entry* entry : detail::entries_behind({end}, first)) {
      if (entry->number < first || entry->kind == detail::Entry::Kind::parameter) {
        sources.try_emplace(entry->number, detail::stand_in_for(*entry));
        continue;
      }
      for (const detail::Edge& edge : entry->edges()) {
        if (edge.is_stale && std::ranges::count(stale, edge.target) == 0)
          stale.push_back(edge.target);
      }
    }
    return detail::fusion::computed(value_of(end));
  };
  run->path = value_of(integrated(f, start, times, options, keep));
  run->readings = watcher.first_reads();
  for (const auto& [number, source] : sources) run->inputs.push_back(source);
  Tensor path = detail::record_joint("odeint", {run->path}, run->inputs,
                                     {.runs_users_code = true, .subgraph = run})[0];
  detail::mark_stale_sources(path, run->inputs.size(), stale);
  return path;
}

void check_times(const Tensor& times) {
  if (times.rank() != 1 || times.numel() == 0)
    fail("odeint: the times are {}, not a vector that begins with the start's", times.shape());
  const Searching searching;
  const Tensor gaps = slice(times, 0, 1) - slice(times, 0, 0, -1);
  if (!holds_everywhere(all(isfinite(times)) & (all(gaps >= 0) | all(gaps <= 0))))
    fail("odeint: the times must be finite, and all rise or all fall");
}

}  // namespace

Tensor odeint(const Dynamics& f, const Tensor& start, const Tensor& times,
              const OdeOptions& options) {
  check_tolerance("odeint", "rtol", options.rtol);
  check_tolerance("odeint", "atol", options.atol);
  if (options.max_steps < 1)
    fail("odeint: max_steps is {}; it must be 1 or more", options.max_steps);
  if (!(options.max_step > 0))
    fail("odeint: max_step is {}; it must be positive", options.max_step);
  check_times(times);
  const CheckedDynamics dynamics{"odeint", f};
  const Tensor given = detail::as_floating(start);
  // The function may compute in a wider dtype than the start's.
  const Tensor sample = [&] {
    const Searching searching;
    const detail::Setting<bool> recording(detail::recorder.paused, !given.tracked());
    return value_of(dynamics.with_effects(to(to(times[0], given.dtype()), given.device()), given));
  }();
  const Tensor first = to(given, sample.dtype());
  const Tensor moments =
      to(to(times, detail::promoted(times.dtype(), first.dtype())), first.device());
  // Tangents are computed at once, and a check that follows each op needs them all on the tape.
  const bool has_tangents = detail::TangentLevel::is_any_open() && !detail::recorder.tapes_tangents;
  if (options.adjoint && is_recording() && times.numel() > 1 && !has_tangents &&
      !detail::recorder.is_followed)
    return integrated_without_tape(dynamics, first, moments, options);
  return integrated(dynamics, first, moments, options,
                    [](const Step&, const Tensor& end) { return end; });
}

}  // namespace spool::solvers

#include <spool/autograd/tape/sweep.hpp>
#include <spool/autograd/transforms/repetition.hpp>
#include <spool/solvers/detail/adjoint.hpp>

namespace spool::detail::solving {
namespace {

/// How many states the backward pass may keep. With these, 300 steps are each run twice more, 2,600
/// three times, and 100,000 five times.
constexpr Size kept_states = 24;

/// Where to keep a state, among `count` steps with room for `room` more, so that no step is run
/// more often than it must be: Griewank's binomial rule. It gives the number of steps after that
/// place.
Size steps_after_split(Size count, Size room) {
  Size reach = 1, after = 1;
  for (Size runs = 1; room > 0 && reach < count; ++runs) {
    after = after * (room - 1 + runs) / runs;
    reach += after;
  }
  return std::min(after, count - 1);
}

/// One step, as it first ran.
Tensor step_again(const Trajectory& run, const Step& step, const Tensor& y, bool is_recorded) {
  const NestedForward out_of_the_sweep;
  const Rerun again(run.thread_state);
  const Setting<bool> paused(recorder.paused, !is_recorded);
  const Interval interval(run.times, step.interval, y.dtype());
  Tensor end = Stages(run.f, interval, step, y).end();
  if (step.to == 1 && repeats(value_of(end), run.path[step.interval + 1], 100).item() == 0) {
    fail(
        "the function gave other values when it ran again. With {{.adjoint = true}}, whatever it "
        "refers to must not change before the backward pass");
  }
  return end;
}

SweepOptions up_to(TensorList targets, bool create_graph) {
  return {.create_graph = create_graph,
          .targets = targets,
          .stop_at_targets = true,
          .continues_outer = true};
}

class Reversal {
 public:
  Reversal(const Trajectory& run, const Tensor& d_path) : run_(run), d_path_(d_path) {}

  Gradients gradients() && {
    reverse(0, std::ssize(run_.steps), value_of(run_.start), kept_states);
    total_ += sweep({run_.start}, {dy_ + d_path_[0]}, up_to(run_.inputs, false));
    return std::move(total_);
  }

 private:
  /// Takes `dy_` from after the steps to before them, where the state is `y`.
  void reverse(Size begin, Size end, const Tensor& y, Size room) {
    while (end - begin > 1) {
      const Size middle = end - steps_after_split(end - begin, room);
      Tensor later = y;
      for (Size k = begin; k < middle; ++k)
        later = fusion::computed(step_again(run_, run_.steps[k], later, false));
      reverse(middle, std::exchange(end, middle), later, room - 1);
    }
    reverse_step(run_.steps[begin], y);
  }

  void reverse_step(const Step& step, Tensor y) {
    if (step.to == 1)
      dy_ = dy_.defined() ? dy_ + d_path_[step.interval + 1] : d_path_[step.interval + 1];
    Entry::attach(y, Entry::Kind::leaf, "odeint");
    Tensors targets = run_.inputs;
    targets.push_back(y);
    Gradients found = sweep({step_again(run_, step, y, true)}, {dy_}, up_to(targets, false));
    dy_ = found[y];
    std::erase_if(GradientsAccess::items(found),
                  [&](const LeafGradient& item) { return item.leaf.get() == entry_of(y); });
    total_ += found;
  }

  const Trajectory& run_;
  const Tensor& d_path_;
  Tensor dy_;
  Gradients total_;
};

}  // namespace

Gradients Trajectory::to_inputs(std::span<const Tensor> dys, bool create_graph) const {
  const Overlay same_cells(readings, std::identity{});
  if (!create_graph) return Reversal(*this, dys[0]).gradients();
  // The graph of this gradient would hold every step in any case.
  Tensors states{start};
  Tensor y = start;
  for (const Step& step : steps) {
    y = step_again(*this, step, y, true);
    if (step.to == 1) states.push_back(y);
  }
  return sweep({stack(states)}, {dys[0]}, up_to(inputs, true));
}

}  // namespace spool::detail::solving

#pragma once

#include <spool/autograd/tape/entry.hpp>
#include <spool/tensor/detail/setting.hpp>

namespace spool::detail {

class HiddenTangents;
class OpenTransform;
class TangentLevel;
class Observer;
class Overlay;
struct NestedForward;

/// Sees each gradient that a backward function returns under `create_graph`.
class GradientCheck {
 public:
  virtual Tensor checked(Tensor gradient) const = 0;

 protected:
  ~GradientCheck() = default;
};

/// The ways off the tape that a thread has taken, for a `RecordedBackward` to see.
struct Exits {
  bool by_detach = false;
  bool by_no_grad = false;
  /// Without `create_graph`, so that its gradients depend on tracked values but do not say so.
  bool by_sweep = false;
};

/// What a thread is doing with the tape.
struct Recorder {
  /// Ops are not recorded.
  bool paused = false;
  bool is_in_sweep = false;
  /// The innermost sweep is itself being recorded.
  bool creates_graph = false;
  /// While a check follows a function op by op, `checkpoint` keeps its graph, `vmap` is a loop, and
  /// perhaps `detach` is recorded.
  bool is_followed = false;
  bool records_cuts = false;
  /// What is being recorded will be swept, so a derivative records its own sweeps at once.
  bool expects_gradients = false;
  /// An op stays on the tape even if its inputs only carry tangents.
  bool tapes_tangents = false;
  /// A sweep tells the other threads only at its end how many entries it has freed.
  bool reports_freed_later = false;
  std::uint64_t freed = 0;
  /// The op whose backward function or tangent rule is running.
  Entry* sweeping = nullptr;
  /// The innermost backward function that has been stepped out of.
  const NestedForward* nested_forward = nullptr;
  const GradientCheck* gradient_check = nullptr;
  /// The innermost transform that is running its function.
  const OpenTransform* open_transform = nullptr;
  /// The innermost of each.
  TangentLevel* tangent_level = nullptr;
  const HiddenTangents* hidden_tangents = nullptr;
  Exits exits;
  Observer* observer = nullptr;
  Overlay* overlay = nullptr;
};

extern constinit thread_local Recorder recorder;

/// Takes the entries that this thread has freed off the count of live ones.
void report_freed();
Size live_entry_count();

/// Whether a backward function must be written in recorded ops.
inline bool creates_graph() { return recorder.creates_graph; }
/// Whether a sweep may write over a gradient that nobody else holds.
inline bool may_overwrite_gradients() { return !recorder.creates_graph; }

/// For a backward function: one of its op's inputs, as the tape knows it. The op's edge already
/// leads there, so the function need keep no link of its own, nor even the value.
class InputOnTape {
 public:
  explicit InputOnTape(std::int32_t position) {
    for (const Edge& edge : recorder.sweeping->edges()) {
      if (edge.position == position) entry_ = edge.target;
    }
  }

  /// `value`, tracked as the input was.
  Tensor holding(const Tensor& value) const {
    return entry_ == nullptr ? value : linked(value, *entry_);
  }
  /// For the `wrt` of an op that never reads it. The input must have been tracked.
  Tensor without_value() const { return stand_in_for(*entry_); }

 private:
  Entry* entry_ = nullptr;
};

/// For a tangent rule: the shape of its op's result.
inline Shape result_shape() { return recorder.sweeping->shape(); }

/// Sets this thread up to run backward functions or tangent rules while it lives.
class SweepMode {
 public:
  explicit SweepMode(bool create_graph)
      : paused_(recorder.paused, !create_graph),
        creates_graph_(recorder.creates_graph, create_graph) {}

 private:
  Setting<bool> in_sweep_{recorder.is_in_sweep, true}, paused_, creates_graph_;
};

enum class Remark : std::uint8_t {
  /// The op changes only a dtype or a device.
  conversion,
  /// The signs of the vectors that it gives are arbitrary.
  free_signs,
};

/// Watches this thread's ops while it lives.
class Observer {
 public:
  Observer() : outer(std::exchange(recorder.observer, this)) {}
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() {
    Observer** place = &recorder.observer;
    while (*place != nullptr && *place != this) place = &(*place)->outer;
    if (*place == this) *place = outer;
  }

  /// An op, tracked or not, has computed `values`, which may be replaced.
  virtual void on_record(const OpName& /*op*/, Inputs /*inputs*/, std::span<Tensor> /*values*/) {}
  /// Comes just before the `on_record` of the op that it is about.
  virtual void on_remark(Remark /*remark*/) {}
  /// The op that is about to be recorded takes this mask or these indices.
  virtual void on_selector(const Tensor& /*selector*/) {}
  /// The op of the last `on_record` went on the tape.
  virtual void on_entry(Entry& /*entry*/) {}
  /// An op's backward function has added to the `total` of one of its inputs.
  virtual void on_gradient(Entry& /*entry*/, const Edge& /*edge*/, Accumulator& /*total*/) {}
  /// The work that was put off for the gradient of a leaf has been done.
  virtual void on_leaf(Entry& /*leaf*/) {}
  /// A pass over pending ops begins, or has ended. Only a `Profiler` asks for these.
  virtual void on_pass(bool /*has_ended*/, FunctionRef<std::string()> /*ops*/) {}
  /// Work that belongs to no op has ended.
  virtual void on_other_work(const char* /*name*/) {}

  Observer* outer;
};

template <class Event, class... Arguments>
[[gnu::noinline, gnu::cold]] void notify_each(Event event, Arguments&... arguments) {
  for (Observer* observer = recorder.observer; observer != nullptr; observer = observer->outer) {
    // Whatever ops an observer runs are its own business.
    const Setting<Observer*> unobserved(recorder.observer, nullptr);
    (observer->*event)(arguments...);
  }
}

template <class Event, class... Arguments>
void notify(Event event, Arguments&&... arguments) {
  if (recorder.observer != nullptr) notify_each(event, arguments...);
}

}  // namespace spool::detail

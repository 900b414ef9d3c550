#pragma once

#include <spool/autograd/detail/entry.hpp>

namespace spool::detail {

class Observer;
class Overlay;
class RecordedBackward;

/// The ways off the tape that a thread has taken, for a `RecordedBackward` to see.
struct Exits {
  bool by_detach = false;
  bool by_no_grad = false;
  /// Without `create_graph`, so that its gradients depend on tracked values but do not say so.
  bool by_sweep = false;
};

/// What a thread is doing with the tape.
struct Recorder {
  bool paused = false;
  /// While gradcheck looks for the op to blame, `detach` is recorded and `checkpoint` keeps its
  /// graph.
  bool diagnosing = false;
  /// A sweep tells the other threads only at its end how many entries it has freed.
  bool reports_freed_later = false;
  std::uint64_t freed = 0;
  /// The op whose backward function is running.
  Entry* sweeping = nullptr;
  /// The innermost backward function that has been stepped out of.
  const Revisit* revisit = nullptr;
  RecordedBackward* recorded_backward = nullptr;
  Exits exits;
  Observer* observer = nullptr;
  Overlay* overlay = nullptr;
};

extern constinit thread_local Recorder recorder;

/// Takes the entries that this thread has freed off the count of live ones.
void report_freed();

/// For a backward function: `value`, tracked as its op's input at `position` was.
inline Tensor with_input_link(const Tensor& value, std::int32_t position) {
  for (const Edge& edge : recorder.sweeping->edges()) {
    if (edge.position == position) return linked(value, edge.input());
  }
  return value;
}

/// Gives a variable another value while it lives.
template <class T>
class Setting {
 public:
  Setting(T& variable, std::type_identity_t<T> value)
      : variable_(variable), outer_(std::exchange(variable, value)) {}
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { variable_ = outer_; }

 private:
  T& variable_;
  T outer_;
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
  /// The op of the last `on_record` went on the tape.
  virtual void on_entry(Entry& /*entry*/) {}
  /// An op's backward function has added to the `total` of one of its inputs.
  virtual void on_gradient(Entry& /*entry*/, const Edge& /*edge*/, Accumulator& /*total*/) {}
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

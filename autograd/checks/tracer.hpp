#pragma once

#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/detail/call_stack.hpp>

/// How both checks follow a function, op by op.
namespace spool::detail {

/// One call of `record`.
struct Call {
  std::span<Edge> edges() const { return entry_of(entry)->edges(); }
  /// Runs its backward functions alone, with a gradient for each result that has one. It gives one
  /// for each input, undefined unless that is tracked.
  Tensors pulled_back(Tensors dys) const;

  OpName op;
  Tensors inputs;
  /// As the op computed them, before any replacement.
  Tensors values;
  std::optional<Remark> remark;
  /// The op in whose backward function it ran, if any.
  std::optional<OpName> inside;
  /// Null if it did not go on the tape.
  Shared<Link> entry = {};
};

/// Shows each of this thread's calls to a subclass, which may replace their values.
class Tracer : public Observer {
 protected:
  /// Returns where it keeps the call, if it does, for its entry to be filled in.
  virtual Call* on_call(Call call, std::span<Tensor> values) = 0;
  void on_entry(Entry& entry) override;

 private:
  void on_remark(Remark remark) final { remark_ = remark; }
  void on_record(const OpName& op, Inputs inputs, std::span<Tensor> values) final;

  std::optional<Remark> remark_;
  Call* latest_ = nullptr;
  Setting<bool> following_{recorder.is_followed, true};
};

}  // namespace spool::detail

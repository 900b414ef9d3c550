#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/tape/open_transform.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool {

using detail::Entry;
using detail::recorder;

namespace {

constinit thread_local detail::Override<bool>* latest_recording_guard = nullptr;

/// The value of `x` on an entry with no inputs, which gradcheck traces like an op.
Tensor restarted(const Tensor& x, const OpName& op, Entry::Kind kind) {
  const EnableGrad traced;
  Tensor result = detail::value_of(x);
  if (recorder.records_cuts)
    detail::notify(&detail::Observer::on_record, op, detail::Inputs(), std::span(&result, 1));
  detail::notify(&detail::Observer::on_entry, Entry::attach(result, kind, op));
  return result;
}

}  // namespace

Tensor track(const Tensor& x, Location location) {
  if (!is_floating(x.dtype())) {
    detail::fail("track: only floats have gradients, but this tensor is {}", x.dtype());
  }
  if (x.tracked() && recorder.open_transform != nullptr) {
    detail::OpenTransform::refuse_cut(
        "track", {x}, "use x itself, which is tracked, or track(detach(x)) if a constant is meant");
  }
  recorder.exits.by_detach = true;
  Tensor leaf = restarted(x, {"track", location}, Entry::Kind::leaf);
  if (recorder.tangent_level != nullptr || detail::TangentLevel::reaches(x)) [[unlikely]] {
    const Tensor same = detail::on_tape(x);
    if (same.tracked()) detail::TangentLevel::share(*entry_of(same), 0, *entry_of(leaf));
  }
  return leaf;
}

Tensor detach(const Tensor& x, Location location) {
  recorder.exits.by_detach = true;
  if (recorder.records_cuts && !recorder.paused && x.tracked()) {
    return restarted(x, {"detach", location}, Entry::Kind::op);
  }
  return detail::value_of(x);
}

bool is_recording() { return !recorder.paused; }

NoGrad::NoGrad() : paused_(recorder.paused, latest_recording_guard, true) {
  recorder.exits.by_no_grad = true;
}

NoGrad::~NoGrad() = default;

EnableGrad::EnableGrad() : paused_(recorder.paused, latest_recording_guard, false) {}

EnableGrad::~EnableGrad() = default;

detail::NestedForward::NestedForward()
    : op(std::exchange(recorder.sweeping, nullptr)), outer(recorder.nested_forward) {
  if (op != nullptr) recorder.nested_forward = this;
}

detail::NestedForward::~NestedForward() {
  recorder.sweeping = op;
  recorder.nested_forward = outer;
}

}  // namespace spool

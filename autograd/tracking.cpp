#include <spool/autograd/detail/recorder.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool {

using detail::Entry;
using detail::recorder;

namespace {

/// The value of `x` on an entry with no inputs, which gradcheck traces like an op.
Tensor restarted(const Tensor& x, const OpName& op, Entry::Kind kind) {
  Tensor result = detail::value_of(x);
  if (recorder.diagnosing)
    detail::notify(&detail::Observer::on_record, op, detail::Inputs(), std::span(&result, 1));
  detail::notify(&detail::Observer::on_entry, Entry::attach(result, kind, op));
  return result;
}

}  // namespace

Tensor track(const Tensor& x, Location location) {
  if (!is_floating(x.dtype())) {
    detail::fail("track: only floats have gradients, but this tensor is {}", x.dtype());
  }
  return restarted(x, {"track", location}, Entry::Kind::leaf);
}

Tensor detach(const Tensor& x, Location location) {
  if (recorder.diagnosing && !recorder.paused && x.tracked()) {
    return restarted(x, {"detach", location}, Entry::Kind::op);
  }
  return detail::value_of(x);
}

bool is_recording() { return !recorder.paused; }

NoGrad::NoGrad() : was_paused_(std::exchange(recorder.paused, true)) {}

NoGrad::~NoGrad() { recorder.paused = was_paused_; }

}  // namespace spool

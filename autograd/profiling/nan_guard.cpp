#include <spool/autograd/tape/accumulator.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/watching.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool {

using detail::Accumulator;
using detail::Edge;
using detail::Entry;
using detail::recorder;

class NanGuard::Watcher final : public detail::Observer {
  void on_record(const OpName& op, detail::Inputs inputs, std::span<Tensor> values) override {
    // A backward function is judged by what it returns, since it may mask a NaN of its own.
    if (recorder.sweeping != nullptr) return;
    for (const Tensor& value : values) {
      const Size position = primitives::find_nan(value);
      if (position < 0) continue;
      std::string shapes;
      for (const Tensor* input : inputs) {
        if (!input->defined()) continue;
        shapes += fmt::format(" {}{}", input->shape(),
                              primitives::find_nan(*input) < 0 ? "" : " (which already has one)");
      }
      detail::fail("NaN at {} in the result of {}; its inputs:{}",
                   detail::position_of(position, value.shape()), to_string(op),
                   shapes.empty() ? " none" : shapes);
    }
  }

  void on_gradient(Entry& entry, const Edge& edge, Accumulator& total) override {
    if (primitives::find_nan(total.latest()) < 0) return;
    const Size position = primitives::find_nan(total.total());
    std::string shapes;
    for (const Edge& each : entry.edges()) shapes += ' ' + to_string(each.input().shape());
    detail::fail(
        "NaN at {} in the gradient that the backward of {} gave input {}; its tracked inputs:{}",
        detail::position_of(position, edge.input().shape()), to_string(entry.op), edge.position,
        shapes);
  }
};

NanGuard::NanGuard() : watcher_(std::make_unique<Watcher>()) {}
NanGuard::~NanGuard() = default;

}  // namespace spool
